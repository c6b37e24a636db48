"""How often 95% intervals cover the true coefficient when there are ten clusters of unequal size.

Cluster sizes rise geometrically from 20 to 400 rows. Errors and the regressor each have a cluster component, the
errors' with a random slope as well, so that absorbing the clusters does not remove the dependence.
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

import fwl
from benchmarks.measure import markdown_table

SIZES = np.geomspace(20, 400, 10).round().astype(int)
METHODS = ("CR1", "CR2", "CR3", "bootstrap, Rademacher", "bootstrap, Webb")
DESIGNS = {
    "regressor varies within clusters": "y ~ x",
    "the same, clusters absorbed": "y ~ x | cluster",
    "five of ten clusters treated": "y ~ half",
    "two of ten clusters treated": "y ~ few",
}


def draw(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Data in which every true coefficient is zero."""
    cluster = np.repeat(np.arange(len(SIZES)), SIZES)

    def shared() -> np.ndarray:
        return rng.normal(size=len(SIZES))[cluster]

    x, turn = shared() + rng.normal(size=len(cluster)), rng.permutation(len(SIZES))[cluster]
    y = 0.5 * shared() + 0.25 * shared() * x + rng.normal(size=len(cluster))
    return {"y": y, "x": x, "half": turn < 5, "few": turn < 2, "cluster": cluster}


def intervals(formula: str, data: dict[str, np.ndarray], seed: int) -> list[tuple[float, float]]:
    """One interval per method."""
    fit = fwl.regress(formula, data, cluster="cluster")
    term = fit.coef().index[-1]
    fits = [fit, fit.with_vcov("cr2", "cluster"), fit.with_vcov("cr3", "cluster")]
    drawn = [fit.wild_bootstrap(term, 1999, seed, weights=weights).conf_int for weights in ("rademacher", "webb")]
    return [tuple(one.confint().loc[term]) for one in fits] + drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rows = []
    for name, formula in DESIGNS.items():
        rng = np.random.default_rng(args.seed)
        low, high = np.array([intervals(formula, draw(rng), seed) for seed in range(args.draws)]).transpose(2, 1, 0)
        covered, widths = ((low <= 0) & (high >= 0)).mean(axis=1), np.median(high - low, axis=1)
        rows.append(
            [name, *(f"{share:.1%} ({width / widths[0]:.2f})" for share, width in zip(covered, widths, strict=True))]
        )
    print(markdown_table(["design", *METHODS], rows))
    print(f"\nCoverage (median width relative to CR1) over {args.draws:,} samples, seed {args.seed}.")


if __name__ == "__main__":
    main()
