"""How often the 95% intervals of `double_ml` cover the truth, beside least squares and single selection.

python -m benchmarks.double_ml_size [--draws N] [--seed 0] [--only WORD]
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import fwl
from benchmarks.measure import markdown_table

EFFECT = 0.5
PERIODS = 4
HEADER = ["Design; learner", "Draws", "Bias in standard errors", "`double_ml`", "Least squares", "Single selection"]


def frame_of(x: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    """The controls as x0, x1 and so on, and further columns."""
    return pd.DataFrame({f"x{j}": values for j, values in enumerate(x.T)} | columns)


def sparse(rng: np.random.Generator, rows: int, controls: int, *, instrument: bool = False) -> pd.DataFrame:
    """Many controls of which the first few matter, and errors whose variance grows with the treatment's shock."""
    x = rng.normal(size=(rows, controls))
    confounder = x @ (1 / np.arange(1, controls + 1) ** 2)
    shock, hidden, z = rng.normal(size=(3, rows))
    z += confounder
    d = confounder + shock + instrument * (z + hidden)
    y = EFFECT * d + 0.5 * confounder + instrument * hidden + rng.normal(size=rows) * np.sqrt(0.5 + 0.5 * shock**2)
    return frame_of(x, y=y, d=d, z=z)


def curve(x: np.ndarray) -> np.ndarray:
    """What confounds, of which no straight line takes out much."""
    return np.cos(2 * x[:, 0]) + 0.5 * np.abs(x[:, 1])


def nonlinear(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Two of three controls confound, through curves."""
    x = rng.uniform(-2, 2, size=(rows, 3))
    d = curve(x) + rng.normal(size=rows)
    return frame_of(x, d=d, y=EFFECT * d + curve(x) + rng.normal(size=rows))


def panel(rng: np.random.Generator, units: int, *, curved: bool = True) -> pd.DataFrame:
    """A short panel whose unit effects go with the controls, the treatment and the outcome."""
    unit = np.repeat(np.arange(units), PERIODS)
    effect = rng.uniform(-1, 1, units)[unit]
    x = rng.uniform(-1.5, 1.5, size=(len(unit), 3 if curved else 30)) + effect[:, None]
    confounder = curve(x) if curved else x[:, 0] + 0.5 * x[:, 1]
    d = confounder + effect + rng.normal(size=len(unit))
    return frame_of(x, d=d, y=EFFECT * d + confounder + effect + rng.normal(size=len(unit)), unit=unit)


def two_way(rng: np.random.Generator, size: int) -> pd.DataFrame:
    """A row for each pair of a firm and a market, with shocks of both in everything."""
    firm, market = np.divmod(np.arange(size**2), size)

    def shocks(count: int) -> np.ndarray:
        shared = rng.normal(size=(size, count))[firm] + rng.normal(size=(size, count))[market]
        return 0.5 * shared + rng.normal(size=(size**2, count))

    x, (shock, error) = shocks(20), shocks(2).T
    d = x[:, 0] + 0.5 * x[:, 1] + shock
    return frame_of(x, d=d, y=EFFECT * d + x[:, 0] + error, firm=firm, market=market)


SPLINES = make_pipeline(SplineTransformer(n_knots=7), RidgeCV(np.logspace(-2, 2, 5)))
BOOSTING, UNDERFITTED = (
    HistGradientBoostingRegressor(max_iter=40, learning_rate=rate, max_depth=2, max_bins=32) for rate in (0.5, 0.2)
)
BY_UNIT = {"cluster": "unit"}
BY_FIRM_AND_MARKET = {"cluster": ["firm", "market"]}


class Design(NamedTuple):
    """What is drawn and how it is fitted. Least squares is given the `options` too."""

    make: Callable[[np.random.Generator], pd.DataFrame]
    formula: str
    learner: Any
    draws: int
    options: dict[str, Any] | None = None


DESIGNS = {
    "Sparse, 500 rows, 200 controls; lasso": Design(partial(sparse, rows=500, controls=200), "y ~ d", "lasso", 1000),
    "Sparse, 200 rows, 250 controls; lasso": Design(partial(sparse, rows=200, controls=250), "y ~ d", "lasso", 500),
    "An instrument, 500 rows, 20 controls; lasso": Design(
        partial(sparse, rows=500, controls=20, instrument=True), "y ~ [d ~ z]", "lasso", 2000
    ),
    "Nonlinear, 1,000 rows; splines": Design(partial(nonlinear, rows=1000), "y ~ d", SPLINES, 1000),
    "Linear panel, 250 units; ridge": Design(partial(panel, units=250, curved=False), "y ~ d | unit", "ridge", 2000),
    "Nonlinear panel, 500 units; splines": Design(partial(panel, units=500), "y ~ d | unit", SPLINES, 3000),
    "The same, clustered; boosting": Design(partial(panel, units=500), "y ~ d | unit", BOOSTING, 1500, BY_UNIT),
    "The same; boosting that underfits": Design(partial(panel, units=500), "y ~ d | unit", UNDERFITTED, 500, BY_UNIT),
    "Two-way clusters, 40 x 40; ridge": Design(partial(two_way, size=40), "y ~ d", "ridge", 1500, BY_FIRM_AND_MARKET),
}


def covers(fit: Any) -> bool:
    """Whether the interval holds the truth."""
    low, high = fit.confint().loc["d"]
    return low <= EFFECT <= high


def chosen_for_outcome(data: pd.DataFrame, controls: list[str]) -> list[str]:
    """Single selection: the controls that a lasso of the outcome keeps beside the treatment, at the usual penalty."""
    penalty = 1.1 * np.sqrt(2 * np.log(2 * len(controls)) / len(data))
    columns = np.column_stack([data[controls], 100 * data.d])  # in these units the treatment is all but unpenalized
    return [name for name, slope in zip(controls, Lasso(penalty).fit(columns, data.y).coef_, strict=False) if slope]


def draw(design: Design, rng: np.random.Generator) -> list[float]:
    """On one data set: the estimate's error, and whether `double_ml`, least squares and single selection cover."""
    data, options = design.make(rng), design.options or {}
    controls = [column for column in data if column.startswith("x")]
    learnt = fwl.double_ml(design.formula, data, controls=controls, learner=design.learner, threads=1, **options)
    plain = partial(fwl.regress, design.formula, data, threads=1, **(options or {"vcov": "hc1"}))
    selects = design.learner == "lasso" and design.formula == "y ~ d"
    return [
        learnt.coef().d - EFFECT,
        covers(learnt),
        covers(plain(controls=controls)) if len(controls) < len(data) else np.nan,
        covers(plain(controls=chosen_for_outcome(data, controls))) if selects else np.nan,
    ]


def summarised(draws: list[list[float]]) -> list[str]:
    """The number of draws, the bias over the spread of the estimates, and the coverage of each method."""
    errors, *covered = np.transpose(draws)
    rates = ["-" if np.isnan(rate) else f"{rate:.1%}" for rate in np.mean(covered, axis=1)]
    return [f"{len(draws):,}", f"{errors.mean() / errors.std():.2f}", *rates]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, help="In place of each design's own number.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the designs whose names hold this.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rows = []
    for name, design in DESIGNS.items():
        if arguments.only in name:
            rng = np.random.default_rng(arguments.seed)
            rows.append([name, *summarised([draw(design, rng) for _ in range(arguments.draws or design.draws)])])
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
