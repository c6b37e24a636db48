"""How often a 5% test rejects a true null when returns overlap.

Each draw is a panel in which a persistent signal predicts nothing, and the outcome is the sum of the next `horizon`
daily returns. The exit status is 1 if a test with `horizon=` rejects more than 7.5% of the time.
"""

from __future__ import annotations

import argparse
import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import fwl
from benchmarks.measure import markdown_table

LIMIT = 0.075


def draw(rng: np.random.Generator, dates: int, stocks: int, horizon: int, persistence: float) -> dict[str, np.ndarray]:
    """A signal that follows an AR(1) from its stationary start, and unrelated overlapping returns."""
    shocks = rng.normal(size=(dates, stocks))
    shocks[1:] *= np.sqrt(1 - persistence**2)
    daily = rng.normal(size=(dates + horizon - 1, stocks))
    return {
        "date": np.repeat(np.arange(dates), stocks),
        "signal": lfilter([1], [1, -persistence], shocks, axis=0).ravel(),
        "ret": np.lib.stride_tricks.sliding_window_view(daily, horizon, axis=0).sum(axis=2).ravel(),
    }


def pvalues(panel: dict[str, np.ndarray], horizon: int) -> dict[str, float]:
    """The p-value of the signal under each method."""

    def macbeth(**options: int) -> float:
        return fwl.fama_macbeth("ret ~ signal", panel, time="date", threads=1, **options).pvalue()["signal"]

    def pooled(**options: int) -> float:
        return fwl.screen(panel, "ret", "signal", by="date", threads=1, **options).p_value[0]

    return {
        "fama_macbeth, lags=0": macbeth(lags=0),
        f"fama_macbeth, lags={horizon - 1}": macbeth(lags=horizon - 1),
        f"fama_macbeth, horizon={horizon}": macbeth(horizon=horizon),
        "screen, clustered by date": pooled(),
        f"screen, horizon={horizon}": pooled(horizon=horizon),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--dates", type=int, default=500)
    parser.add_argument("--stocks", type=int, default=30)
    parser.add_argument("--horizon", type=int, default=21)
    parser.add_argument("--persistence", type=float, default=1.0, help="the signal's autocorrelation; 1 is the worst")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rng, shape = np.random.default_rng(args.seed), (args.dates, args.stocks, args.horizon, args.persistence)
    draws = [pvalues(draw(rng, *shape), args.horizon) for _ in range(args.draws)]
    rates = {name: np.mean([one[name] < 0.05 for one in draws]) for name in draws[0]}
    print(f"{args.draws:,} draws of {args.dates} dates and {args.stocks} stocks, seed {args.seed}.\n")
    rows = [[name, f"{rate:.1%}", f"{np.sqrt(rate * (1 - rate) / args.draws):.1%}"] for name, rate in rates.items()]
    print(markdown_table(["Method", "True nulls rejected", "Simulation error"], rows))
    return int(any(rate > LIMIT for name, rate in rates.items() if "horizon" in name))


if __name__ == "__main__":
    sys.exit(main())
