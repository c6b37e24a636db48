"""How often the intervals of `did` cover the truth, and its test of trends rejects, when effects grow over time.

python -m benchmarks.did_size [--draws 1000] [--seed 0] [--designs NAME ...]
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import fwl
from benchmarks.measure import markdown_table
from fwl.errors import NotEstimable

METHODS = ("imputation", "sun-abraham")
FORMULA = "y ~ cohort(first) | unit + time"
PERSISTENCE = 0.5  # of each unit's errors
NEVER = np.inf


@dataclass(frozen=True)
class Panel:
    """The cohorts of a simulated panel, and what else makes it hard."""

    firsts: tuple[float, ...]  # each unit's first treated period
    periods: int = 12
    cohorts_differ: bool = True
    missing: float = 0.0
    weighted: bool = False
    repeats: int = 1  # rows for each unit and period
    stratum: int = 0  # so many neighbouring units have period effects of their own


DESIGNS = {
    "200 units": Panel((4, 6, 8, NEVER) * 50),
    "40 units": Panel((4, 6, 8, NEVER) * 10),
    "Cohorts of two": Panel((*range(3, 11),) * 2 + (NEVER,) * 24),
    "Cohorts of one": Panel((*range(4, 16), *[NEVER] * 28), periods=18, cohorts_differ=False),
    "Cohorts of one that differ": Panel((*range(4, 16), *[NEVER] * 28), periods=18),
    "All adopt": Panel((4, 6, 8, 10) * 15),
    "All adopt, one at a time": Panel(tuple(range(4, 24)), periods=24, cohorts_differ=False),
    "A fifth missing": Panel((4, 6, 8, NEVER) * 25, missing=0.2),
    "Skewed weights": Panel((4, 6, 8, NEVER) * 15, weighted=True),
    "Cross-sections": Panel((4, 6, 8, NEVER) * 10, repeats=5),
    "One comparison in each stratum": Panel((4, 6, 6, 8, NEVER) * 20, stratum=5),
}


def simulated(design: Panel, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A panel with parallel trends, and each row's true `effect`."""
    units = len(design.firsts)
    errors = rng.normal(size=(units, design.periods))
    for period in range(1, design.periods):
        errors[:, period] += PERSISTENCE * errors[:, period - 1]
    unit, time = np.divmod(np.arange(errors.size).repeat(design.repeats), design.periods)
    first = np.array(design.firsts, float)[unit]
    growth = 0.5 * np.maximum(time - first + 1, 0)
    effect = growth * (1 + 2 / first) if design.cohorts_differ else growth
    y = rng.normal(size=units)[unit] + 0.1 * time + effect + errors[unit, time]
    if design.repeats > 1:
        y += rng.normal(size=len(y))
    y[rng.random(len(y)) < design.missing] = np.nan
    weight = rng.lognormal(size=units)[unit] if design.weighted else np.ones(len(y))
    return {"y": y, "unit": unit, "time": time + 1, "first": first + 1, "effect": effect, "weight": weight}


def outcomes(design: Panel, method: str, rng: np.random.Generator) -> list[float]:
    """For one draw: whether each interval covers, and whether the test rejects; NaN where there is none."""
    data = simulated(design, rng)
    used = ~np.isnan(data["y"])
    untreated = used & (data["effect"] == 0)
    used &= ~untreated & np.isin(data["unit"], data["unit"][untreated]) & np.isin(data["time"], data["time"][untreated])

    def covers(row: dict[str, float], rows: np.ndarray) -> float:
        truth = np.average(data["effect"][rows], weights=data["weight"][rows])
        return np.nan if np.isnan(row["conf_low"]) else row["conf_low"] <= truth <= row["conf_high"]

    formula = FORMULA + f" + I(unit // {design.stratum})^time" * bool(design.stratum)
    result = fwl.did(formula, data, method=method, weights="weight")
    textbook = fwl.did(formula, data, method=method, weights="weight", vcov="cr0" if method == METHODS[0] else "cr1")
    found = [covers(one.to_dict()["coefficients"][0], used) for one in (result, textbook)]
    second = result.by_event(leads=0, lags=1).to_dict()["coefficients"][1]
    found.append(covers(second, used & (data["time"] - data["first"] == 1)))
    try:
        return [*found, result.pretrend().pvalue < 0.05]
    except NotEstimable:
        return [*found, np.nan]


def main() -> None:
    """Print a row for each design and method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for name in arguments.designs:
        for method in METHODS:
            rng = np.random.default_rng(arguments.seed)
            shares = np.nanmean([outcomes(DESIGNS[name], method, rng) for _ in range(arguments.draws)], axis=0)
            rows.append([f"{name}, {method}", *("-" if np.isnan(share) else f"{share:.1%}" for share in shares)])
    print(markdown_table(["Design", "Covers", "Textbook covers", "Event 1 covers", "Trend test rejects"], rows))


if __name__ == "__main__":
    main()
