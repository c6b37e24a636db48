"""Simulate how often the 5% t test of an exponentially weighted beta rejects a true null.

Each stock is one draw, and only its last date is tested. The test has `effective_nobs` less the parameters as its
degrees of freedom. Beside it is weighted least squares, which takes the decay for a precision.
"""

from __future__ import annotations

import argparse

import numpy as np
from scipy import stats

import fwl
from benchmarks.measure import markdown_table

LEVEL = 0.05
# The half-life, the dates and the factors.
DESIGNS = [(3, 60, 1), (6, 60, 3), (12, 10, 1), (12, 120, 3), (60, 60, 3), (60, 400, 3)]


def rejections(halflife: int, dates: int, factors: int, draws: int, rng: np.random.Generator) -> list[float]:
    """The shares of rejections: of fwl's slope and intercept, and of the slope by weighted least squares."""
    terms, rows = [f"x{j}" for j in range(factors)], draws * dates
    data = {name: rng.normal(size=rows) for name in terms}
    data["stock"], data["date"] = np.divmod(np.arange(rows), dates)
    data["w"] = rng.uniform(0.2, 3, rows)
    data["y"] = rng.normal(size=rows) / np.sqrt(data["w"])
    data["as_precision"] = data["w"] * 0.5 ** ((dates - 1 - data["date"]) / halflife)
    formula = f"y ~ {' + '.join(terms)}"
    rolled = fwl.betas(formula, data, by="stock", time="date", halflife=halflife, weights="w")
    last = {name: values[dates - 1 :: dates] for name, values in rolled.items()}
    weighted = fwl.betas(formula, data, by="stock", weights="as_precision")

    def share(result: dict[str, np.ndarray], term: str, count: str) -> float:
        critical = stats.t.ppf(1 - LEVEL / 2, result[count] - factors - 1)
        return float(np.mean(np.abs(result[term]) > critical * result[f"{term}_se"]))

    return [
        share(last, "x0", "effective_nobs"),
        share(last, "Intercept", "effective_nobs"),
        share(weighted, "x0", "nobs"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    lines = [
        [*map(str, design), *(f"{share:.1%}" for share in rejections(*design, args.draws, rng))] for design in DESIGNS
    ]
    print(markdown_table(["half-life", "dates", "factors", "slope", "intercept", "slope, decay as precision"], lines))


if __name__ == "__main__":
    main()
