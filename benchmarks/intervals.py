"""How often the 95% intervals of `combine`, and the simultaneous bands of an event study, hold the truth.

The exit status is 1 if any does so less than 90% of the time.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

import fwl
from fwl.inference.bands import simultaneous_critical

LEAST = 0.90
ROWS, PERIODS = 400, 12
Trial = Callable[[np.random.Generator], tuple[bool, bool]]


def ratio(rng: np.random.Generator, *, strength: float, correlation: float) -> tuple[bool, bool]:
    """Whether `combine`, and the delta method alone, cover a / b = 0, where b is `strength` standard errors from 0."""
    a, other, error = rng.normal(size=(3, ROWS))
    spare = np.sqrt(1 - correlation**2)
    b = -correlation * a + spare * other
    fit = fwl.regress("y ~ a + b", {"y": strength / spare / np.sqrt(ROWS) * b + error, "a": a, "b": b})
    row = fit.combine("a / b").iloc[0]
    return row.conf_low <= 0 <= row.conf_high, abs(row.estimate) <= 1.966 * row.std_error


def clustered(rng: np.random.Generator, *, expression: str, truth: float) -> tuple[bool, bool]:
    """Whether `combine`, and a t on all clusters, cover a function of a = 1 and b = 0.5 in 15 unequal clusters."""
    cluster = np.repeat(np.arange(15), np.geomspace(10, 200, 15).astype(int))
    a, b, error = (rng.normal(size=15)[cluster] + rng.normal(size=len(cluster)) for _ in range(3))
    fit = fwl.regress("y ~ a + b", {"y": a + 0.5 * b + 0.5 * error, "a": a, "b": b, "g": cluster}, cluster="g")
    row = fit.combine(expression).iloc[0]
    return row.conf_low <= truth <= row.conf_high, abs(row.estimate - truth) <= 2.145 * row.std_error


def band(rng: np.random.Generator, *, units: int, treated: int, vcov: str | None = None) -> tuple[bool, bool]:
    """Whether the band, and the pointwise intervals, hold all 11 effects of a treatment that does nothing."""
    unit, period = np.divmod(np.arange(units * PERIODS), PERIODS)
    shocks = rng.normal(size=(units, PERIODS))
    outcome = shocks if vcov == "iid" else shocks.cumsum(axis=1)
    effects = {f"e{t}": 1.0 * (period == t) * (unit < treated) for t in range(PERIODS) if t != PERIODS // 2}
    data = {"y": outcome.ravel(), "unit": unit, "period": period, **effects}
    cluster = None if vcov == "iid" else "unit"
    fit = fwl.regress(f"y ~ {' + '.join(effects)} | unit + period", data, vcov=vcov, cluster=cluster)
    critical = simultaneous_critical(0.95, fit.df().to_numpy(), fit.vcov().to_numpy())
    return (fit.tstat().abs() <= critical).all(), (fit.pvalue() >= 0.05).all()


TRIALS: dict[str, Trial] = {
    "a + 2*b, clustered": partial(clustered, expression="a + 2*b", truth=2.0),
    "exp(b) - 1, clustered": partial(clustered, expression="exp(b) - 1", truth=np.expm1(0.5)),
    "a / (1 - b), clustered": partial(clustered, expression="a / (1 - b)", truth=2.0),
    **{
        f"a / b, b at {strength} errors, correlation 0.95": partial(ratio, strength=strength, correlation=0.95)
        for strength in (0.5, 2, 5, 10)
    },
    "band, iid": partial(band, units=40, treated=20, vcov="iid"),
    "band, 100 clusters": partial(band, units=100, treated=50),
    "band, 20 clusters": partial(band, units=20, treated=10),
    "band, 5 of 50 treated": partial(band, units=50, treated=5),
    "band, 5 of 50 treated, CR2": partial(band, units=50, treated=5, vcov="cr2"),
}


def coverage(trial: Trial, draws: int, seed: int = 0) -> np.ndarray:
    """The share of draws that fwl's interval covers, and that of the plainer one."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fwl.FwlWarning)
        return np.mean([trial(rng) for _ in range(draws)], axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", default="", help="Run the trials whose names hold this text.")
    options = parser.parse_args()
    print(f"{'':44}{'fwl':>8}{'plain':>8}")
    lowest = 1.0
    for name, trial in TRIALS.items():
        if options.only in name:
            own, plain = coverage(trial, options.draws)
            print(f"{name:44}{own:8.1%}{plain:8.1%}", flush=True)
            lowest = min(lowest, own)
    return int(lowest < LEAST)


if __name__ == "__main__":
    sys.exit(main())
