"""How often `screen`'s tests of the IC and the rank IC reject a true null at 5%, with and without overlap.

Returns have fat tails, and a volatility and a factor's return that change by date. The signals are persistent, load on
that factor, which is a control, and are spread more widely on some dates than on others. The last column is the share
of screens that warn of slopes of opposite signs.
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

import fwl
from benchmarks.measure import markdown_table

STOCKS, SIGNALS, PERSISTENCE = 40, 20, 0.98
# The periods, those that each return spans, and the horizon that `screen` is told.
DESIGNS = [(60, 1, None), (500, 1, None), (500, 5, 5), (500, 5, None), (500, 21, 21), (500, 21, None), (120, 12, 12)]


def null_panel(rng: np.random.Generator, periods: int, span: int) -> dict[str, np.ndarray]:
    """Signals that predict nothing net of `beta`."""
    days, beta = periods + span - 1, rng.normal(size=STOCKS)
    volatility = np.exp(0.3 * rng.normal(size=(days, 1)))
    returns = volatility * rng.standard_t(4, (days, STOCKS)) + 0.3 * beta * rng.normal(size=(days, 1))
    signals = rng.normal(size=(periods, SIGNALS, STOCKS))
    for period in range(1, periods):
        signals[period] = PERSISTENCE * signals[period - 1] + np.sqrt(1 - PERSISTENCE**2) * signals[period]
    signals = (signals + 0.5 * beta) * np.exp(0.3 * rng.normal(size=(periods, SIGNALS, 1)))
    return {
        "date": np.repeat(np.arange(periods), STOCKS),
        "beta": np.tile(beta, periods),
        "y": np.lib.stride_tricks.sliding_window_view(returns, span, axis=0).sum(axis=2).ravel(),
        **{f"s{j}": signals[:, j].ravel() for j in range(SIGNALS)},
    }


def trial(rng: np.random.Generator, periods: int, span: int, horizon: int | None) -> list[float]:
    """The shares of one panel's signals for which the slope, the IC and the rank IC reject; and whether it warns."""
    names = [f"s{j}" for j in range(SIGNALS)]
    data = null_panel(rng, periods, span)
    table = fwl.screen(data, "y", names, controls="beta", by="date", horizon=horizon, threads=1)
    rejected = [(table[f"{name}_low"] * table[f"{name}_high"] > 0).mean() for name in ("conf", "ic", "rank_ic")]
    return [*rejected, table.signs_differ.any()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--panels", type=int, default=150, help=f"of {SIGNALS} signals each")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)

    rng, lines = np.random.default_rng(args.seed), []
    for design in DESIGNS:
        shares = np.mean([trial(rng, *design) for _ in range(args.panels)], axis=0)
        lines.append([*(str(part or "none") for part in design), *(f"{share:.1%}" for share in shares)])
    print(markdown_table(["Periods", "Span", "`horizon`", "Slope", "IC", "Rank IC", "Warns of signs"], lines))


if __name__ == "__main__":
    main()
