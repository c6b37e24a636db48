"""How often the intervals of `experiment` cover the average effect, when effects differ with the covariates.

python -m benchmarks.experiment_size [--draws 2000] [--seed 0] [--designs NAME ...]
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import fwl
from benchmarks.measure import markdown_table


@dataclass(frozen=True)
class Layout:
    """How a simulated experiment is randomised, and what else makes it hard."""

    strata: tuple[tuple[int, ...], ...]  # for each stratum, the rows or clusters in each arm
    largest_cluster: int = 1
    levels: int = 0  # of a categorical covariate, most of which are rare
    missing: float = 0.0  # the share of rows that lack the numeric covariate
    weighted: bool = False
    skew: float = 0.0  # the standard deviation of the log of the weights, or else of the clusters' sizes


DESIGNS = {
    "200 rows": Layout(((100, 100),)),
    "A tenth treated": Layout(((450, 50),)),
    "Three arms": Layout(((80, 80, 80),)),
    "Weights": Layout(((200, 200),), weighted=True),
    "A third of the covariate missing": Layout(((150, 150),), missing=1 / 3),
    "Rare levels that an arm lacks": Layout(((200, 100),), levels=25),
    "Strata with unequal shares": Layout(((80, 20), (50, 50), (20, 80))),
    "50 strata of four": Layout(((2, 2),) * 50),
    "50 pairs": Layout(((1, 1),) * 50),
    "Sets of two to five": Layout(((1, 1), (2, 1), (1, 3), (4, 1)) * 15),
    "100 such sets with rare levels": Layout(((1, 1), (2, 1), (1, 3), (4, 1)) * 25, levels=12),
    "100 pairs with rare levels": Layout(((1, 1),) * 100, levels=12),
    "Pairs beside large strata": Layout(((1, 1),) * 30 + ((40, 20), (20, 40))),
    "A few lone rows": Layout(((1, 2),) * 3 + ((80, 40), (40, 80))),
    "40 clusters": Layout(((20, 20),), largest_cluster=20),
    "60 clusters in three strata": Layout(((14, 6), (10, 10), (6, 14)), largest_cluster=20),
    "30 pairs of clusters": Layout(((1, 1),) * 30, largest_cluster=20),
    "The same with rare levels": Layout(((1, 1),) * 30, largest_cluster=20, levels=25),
    "40 strata of six clusters": Layout(((4, 2),) * 40, largest_cluster=10),
    "Skewed weights": Layout(((200, 200),), weighted=True, skew=1),
    "Skewed weights, 100 pairs": Layout(((1, 1),) * 100, weighted=True, skew=1),
    "Skewed weights, 8 strata of 15": Layout(((12, 3),) * 8, weighted=True, skew=1),
    "Skewed weights, 3 strata of 80": Layout(((60, 20),) * 3, weighted=True, skew=1),
    "Skewed weights, 100 strata of 50": Layout(((40, 10),) * 100, weighted=True, skew=1),
    "Skewed weights, 15 strata of 500": Layout(((400, 100),) * 15, weighted=True, skew=1),
    "Skewed weights, 40 strata of 14 to 600": Layout(
        tuple((450 // rank, 150 // rank) for rank in range(1, 41)), weighted=True, skew=1
    ),
    "Skewed clusters, 50 pairs": Layout(((1, 1),) * 50, largest_cluster=100, skew=1),
    "Skewed clusters, 5 strata of 30": Layout(((24, 6),) * 5, largest_cluster=100, skew=1),
    "Skewed clusters, 40 strata of 40": Layout(((30, 10),) * 40, largest_cluster=100, skew=1),
}


def draw(layout: Layout, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], float]:
    """An experiment, and the average effect of the last arm in its rows."""
    arm = np.concatenate([np.repeat(np.arange(len(counts)), counts) for counts in layout.strata])
    stratum = np.repeat(np.arange(len(layout.strata)), [sum(counts) for counts in layout.strata])
    sizes = rng.integers(1, layout.largest_cluster + 1, len(arm))
    if layout.skew:
        bulk = rng.lognormal(sigma=layout.skew, size=len(arm))
        sizes = np.minimum(np.ceil(3 * bulk), layout.largest_cluster).astype(int)
    cluster = np.repeat(np.arange(len(arm)), sizes)
    arm, stratum, rows = arm[cluster], stratum[cluster], len(cluster)
    chances = 1 / np.arange(1, max(layout.levels, 1) + 1) ** 1.5
    level = rng.choice(len(chances), rows, p=chances / chances.sum())
    x = rng.normal(size=rows)
    seen = rng.random(rows) >= layout.missing * np.where(x > 0, 1.5, 0.5)
    weights = rng.uniform(0.3, 3, rows) if layout.weighted else np.ones(rows)
    effect = 1 + x + 0.3 * rng.normal(size=len(chances))[level] + 0.3 * rng.normal(size=len(layout.strata))[stratum]
    y = x + 0.3 * x**2 + rng.normal(size=len(chances))[level] + rng.normal(size=len(layout.strata))[stratum]
    if layout.largest_cluster > 1:  # large clusters have higher outcomes
        y += (0.5 * rng.normal(size=len(sizes)) + 2 * sizes / layout.largest_cluster)[cluster]
    if layout.skew:  # so do heavy rows
        weights = bulk if layout.weighted else weights
        y += 0.6 * np.log(bulk)[cluster]
    y += (arm > 0) * effect + (1 + 0.5 * (arm > 0)) * rng.normal(size=rows)
    data = {"y": y, "arm": arm, "x": np.where(seen, x, np.nan), "level": level, "w": weights}
    return data | {"stratum": stratum, "cluster": cluster}, float(np.average(effect, weights=weights))


def simulate(layout: Layout, draws: int, seed: int) -> list[str]:
    """The coverage without covariates and with them, and the bias in standard errors."""
    options = {
        "covariates": "x + C(level)" if layout.levels else "x",
        "strata": "stratum" if len(layout.strata) > 1 else None,
        "cluster": "cluster" if layout.largest_cluster > 1 else None,
        "weights": "w" if layout.weighted else None,
    }
    found, rng = [], np.random.default_rng(seed)
    for _ in range(draws):
        data, truth = draw(layout, rng)
        result = fwl.experiment("y ~ arm", data, **options)
        plain, row = (one.to_dict()["coefficients"][-1] for one in (result.unadjusted(), result))
        covered = [one["conf_low"] <= truth <= one["conf_high"] for one in (plain, row)]
        found.append((*covered, row["estimate"] - truth))
    *coverage, errors = np.array(found).T
    return [*(f"{one.mean():.1%}" for one in coverage), f"{errors.mean() / errors.std():.2f}"]


def main() -> None:
    """Print a row for each design."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS), metavar="NAME")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rows = [[name, *simulate(DESIGNS[name], arguments.draws, arguments.seed)] for name in arguments.designs]
    headings = ["Design", "Coverage, unadjusted", "Coverage", "Bias in standard errors"]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
