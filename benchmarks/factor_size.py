"""How often `factor_model` rejects, at the 5% level, that a factor's mean return is zero when it is.

Factor returns have heavy tails, caps are skewed, and one industry is listed for only the last third of the periods.
The exit status is 1 if a test rejects more than 10% of the time, or 12% on overlapping returns.
"""

from __future__ import annotations

import argparse
import sys

import numpy as np

import fwl

STOCKS, INDUSTRIES, COUNTRIES = 60, 5, 3
LIMIT, OVERLAP_LIMIT = 0.10, 0.12
# Periods, and the periods that each return spans.
DESIGNS = [(60, 1), (120, 1), (500, 1), (500, 5), (1000, 21)]


def null_panel(periods: int, horizon: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A panel in which no factor has a premium."""
    span, stock = periods + horizon - 1, np.arange(STOCKS)
    industry, country = stock % INDUSTRIES, stock % COUNTRIES
    cap, value = rng.lognormal(0, 1, STOCKS), rng.normal(size=STOCKS)

    def shocks(count: int) -> np.ndarray:
        return rng.standard_t(5, (span, count))

    single = shocks(1) + 0.3 * shocks(1) * value + 2 * shocks(STOCKS)
    single += 0.5 * shocks(INDUSTRIES)[:, industry] + 0.5 * shocks(COUNTRIES)[:, country]
    ret = np.lib.stride_tricks.sliding_window_view(single, horizon, axis=0).sum(axis=2)
    ret[: 2 * periods // 3, industry == 0] = np.nan
    by_stock = {"industry": industry, "country": country, "cap": cap, "w": np.sqrt(cap), "value": value}
    panel = {name: np.tile(values, periods) for name, values in by_stock.items()}
    return panel | {"ret": ret.ravel(), "date": np.arange(periods).repeat(STOCKS)}


def rejections(*, periods: int, horizon: int, draws: int, seed: int) -> dict[str, float]:
    """The share of the draws in which each kind of factor is found to have a premium."""
    rng, rejected = np.random.default_rng(seed), []
    options = {"time": "date", "weights": "w", "constrain": "cap", "horizon": horizon if horizon > 1 else None}
    for _ in range(draws):
        model = fwl.factor_model("ret ~ value | industry + country", null_panel(periods, horizon, rng), **options)
        rejected.append(model.pvalue().to_numpy() < 0.05)
    market, style, late, *levels = np.mean(rejected, axis=0)
    return {"Market": market, "style": style, "late industry": late, "other levels": np.mean(levels)}


def main() -> int:
    from benchmarks.measure import markdown_table

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    lines, too_often = [], False
    for periods, horizon in DESIGNS:
        shares = rejections(periods=periods, horizon=horizon, draws=args.draws, seed=args.seed)
        lines.append([f"{periods:,}", str(horizon), *(f"{share:.1%}" for share in shares.values())])
        too_often |= max(shares.values()) > (LIMIT if horizon == 1 else OVERLAP_LIMIT)
    print(markdown_table(["periods", "horizon", *shares], lines))
    return int(too_often)


if __name__ == "__main__":
    sys.exit(main())
