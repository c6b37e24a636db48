"""Simulate how often 95% intervals cover a coefficient when a few of many candidates confound it.

Single selection keeps the candidates that a lasso chooses for the outcome, given the term. Beside it is least squares
with no controls, and with all of them where the rows allow.
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

import fwl
from benchmarks.measure import markdown_table

EFFECT, PERIODS = 0.5, 10


@dataclass(frozen=True)
class Setting:
    rows: int
    candidates: int
    unequal: bool = False  # variances
    panel: bool = False
    binary: bool = False
    instrument: bool = False
    fading: bool = False  # every candidate matters a little
    copies: int = 1  # of each row, which make a cluster and differ only in the outcome


SETTINGS = {
    "500 rows, 200 candidates": Setting(500, 200),
    "200 rows, 400 candidates": Setting(200, 400),
    "50 rows, 100 candidates": Setting(50, 100),
    "30 rows, 100 candidates": Setting(30, 100),
    "20 rows, 40 candidates": Setting(20, 40),
    "unequal variances": Setting(500, 200, unequal=True),
    "coefficients that fade as 1/j²": Setting(500, 200, fading=True),
    "a treatment of 0 and 1": Setting(500, 200, binary=True),
    "an instrument": Setting(500, 200, instrument=True),
    "panel, 100 units": Setting(1000, 200, panel=True),
    "panel, 50 units": Setting(500, 200, panel=True),
    "panel, 20 units": Setting(200, 100, panel=True),
    "all set by cluster, 50 clusters": Setting(50, 100, copies=8),
}


def draw(setting: Setting, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The confounders move the term much and the outcome little, which is what single selection misses."""
    rows, count = setting.rows, setting.candidates
    unit, period = np.divmod(np.arange(rows), PERIODS)

    def noise(columns: int) -> np.ndarray:
        values = rng.normal(size=(columns, rows // PERIODS, PERIODS))
        if setting.panel:  # serially correlated, about a level of the unit's own
            values = lfilter([0.7], [1, -0.8], values) + rng.normal(size=(columns, rows // PERIODS, 1))
        return values.reshape(columns, rows)

    x = lfilter([0.75**0.5], [1, -0.5], noise(count), axis=0)
    confounder = 1.5 / np.arange(1, count + 1) ** 2 @ x if setting.fading else 0.8 * (x[0] + x[3] + x[6])
    spread = 0.5 + np.abs(x[0]) / 2 if setting.unequal else 1.0
    u, v, w = noise(3) * spread
    z = confounder + w
    d = z + 0.6 * u + 0.8 * v if setting.instrument else (z > 0) * 1.0 if setting.binary else z
    y = EFFECT * d + 0.2 * confounder + x[10] - x[20] + u
    data = {"y": y, "d": d, "z": z, "unit": unit, "period": period} | {f"x{j}": x[j] for j in range(count)}
    if setting.copies > 1:
        data = {name: values.repeat(setting.copies) for name, values in (data | {"unit": np.arange(rows)}).items()}
        data["y"] += 2 * rng.normal(size=rows * setting.copies)
    return data


def covered(setting: Setting, data: dict[str, np.ndarray]) -> list[float]:
    """By double selection, the same with errors that are not widened, single selection, no controls and all of them."""
    formula = ("y ~ [d ~ z]" if setting.instrument else "y ~ d") + " | unit + period" * setting.panel
    errors = {"cluster": "unit"} if setting.panel or setting.copies > 1 else {"vcov": "hc1"}
    names = [name for name in data if name.startswith("x")]
    # The outcome's lasso with the term kept in it. A stand-in takes the term's place in the formula.
    given = formula.replace("[d ~ z]", "d").replace("~ d", "~ stand_in")
    stand_in = {"stand_in": np.sin(np.arange(len(data["y"])) ** 2)}
    single = fwl.double_selection(given, data | stand_in, controls=names, keep="d", **errors).selected_for["y"]
    double = fwl.double_selection(formula, data, controls=names, cluster=errors.get("cluster"))
    fits = [
        double,
        fwl.regress(formula, data, controls=double.selected, **errors),
        fwl.regress(formula, data, controls=single, **errors),
        fwl.regress(formula, data, **errors),
    ]
    if setting.candidates < 0.8 * setting.rows:
        fits.append(fwl.regress(formula, data, controls=names, **errors))
    rows = [fit.to_dict()["coefficients"][-1] for fit in fits]
    return [row["conf_low"] <= EFFECT <= row["conf_high"] for row in rows] + [np.nan] * (5 - len(fits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    lines = []
    for name, setting in SETTINGS.items():
        rng = np.random.default_rng(arguments.seed)
        shares = np.mean([covered(setting, draw(setting, rng)) for _ in range(arguments.draws)], axis=0)
        lines.append([name, *("-" if np.isnan(share) else f"{share:.1%}" for share in shares)])
    print(
        markdown_table(
            ["Covered", "double selection", "not widened", "single selection", "no controls", "all controls"], lines
        )
    )


if __name__ == "__main__":
    main()
