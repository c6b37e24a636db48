"""How often the 95% intervals of `double_ml` cover the truth, beside least squares and single selection.

python -m benchmarks.double_ml_size [--draws 1000] [--seed 0] [--only WORD]
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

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
BOOSTING = HistGradientBoostingRegressor(max_iter=40, learning_rate=0.2, max_depth=2, max_bins=32)
BY_UNIT = {"cluster": "unit"}
# Each design's data, formula, learner, and what least squares is given too.
DESIGNS: dict[str, tuple[Callable[..., pd.DataFrame], str, Any, dict[str, Any]]] = {
    "Sparse, 1,000 rows, 100 controls; lasso": (partial(sparse, rows=1000, controls=100), "y ~ d", "lasso", {}),
    "The same with an instrument; lasso": (
        partial(sparse, rows=1000, controls=100, instrument=True),
        "y ~ [d ~ z]",
        "lasso",
        {},
    ),
    "Sparse, 500 rows, 200 controls; lasso": (partial(sparse, rows=500, controls=200), "y ~ d", "lasso", {}),
    "Sparse, 200 rows, 250 controls; lasso": (partial(sparse, rows=200, controls=250), "y ~ d", "lasso", {}),
    "Nonlinear, 1,000 rows; splines": (partial(nonlinear, rows=1000), "y ~ d", SPLINES, {}),
    "Nonlinear, 2,000 rows; boosting": (partial(nonlinear, rows=2000), "y ~ d", BOOSTING, {}),
    "Linear panel, 250 units; ridge": (partial(panel, units=250, curved=False), "y ~ d | unit", "ridge", {}),
    "Linear panel, 1,000 units; ridge": (partial(panel, units=1000, curved=False), "y ~ d | unit", "ridge", {}),
    "Nonlinear panel, 500 units; splines": (partial(panel, units=500), "y ~ d | unit", SPLINES, {}),
    "Nonlinear panel, clustered; boosting": (partial(panel, units=500), "y ~ d | unit", BOOSTING, BY_UNIT),
    "Two-way clusters, 40 x 40; ridge": (partial(two_way, size=40), "y ~ d", "ridge", {"cluster": ["firm", "market"]}),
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


def simulate(name: str, draws: int, seed: int) -> list[str]:
    """The bias and spread of the estimates, and the coverage of each method."""
    make, formula, learner, options = DESIGNS[name]
    rng, estimates, covered = np.random.default_rng(seed), [], []
    for _ in range(draws):
        data = make(rng)
        controls = [column for column in data if column.startswith("x")]
        learnt = fwl.double_ml(formula, data, controls=controls, learner=learner, threads=1, **options)
        plain = partial(fwl.regress, formula, data, threads=1, **(options or {"vcov": "hc1"}))
        estimates.append(learnt.coef().d - EFFECT)
        covered.append([covers(learnt), np.nan, np.nan])
        if len(controls) < len(data):
            covered[-1][1] = covers(plain(controls=controls))
        if learner == "lasso" and formula == "y ~ d":
            covered[-1][2] = covers(plain(controls=chosen_for_outcome(data, controls)))
    rates = ["-" if np.isnan(rate) else f"{rate:.1%}" for rate in np.mean(covered, axis=0)]
    return [f"{np.mean(estimates):.3f}", f"{np.std(estimates):.3f}", *rates]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the designs whose names hold this.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rows = [[name, *simulate(name, arguments.draws, arguments.seed)] for name in DESIGNS if arguments.only in name]
    print(markdown_table(["Design", "Bias", "Spread", "double_ml", "Least squares", "Single selection"], rows))


if __name__ == "__main__":
    main()
