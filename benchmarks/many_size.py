"""How often a family of true nulls has any rejection at 5%, without adjustment and under Holm and Romano-Wolf.

python -m benchmarks.many_size [--draws 1000] [DESIGN ...]
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass

import numpy as np

import fwl
from benchmarks.measure import markdown_table

OUTCOMES = 8
SIZE = 0.05


@dataclass(frozen=True)
class NullDesign:
    """Outcomes with no slope on x. x and the errors have a shock for each cluster, as large as each row's."""

    name: str
    clusters: int | None  # None for independent rows and HC1
    correlation: float  # among the outcomes
    rows: int = 300
    uneven: bool = False  # whether the clusters' sizes differ widely
    gaps: bool = False  # whether each of two outcomes lacks a fifth of the rows
    two_way: bool = False  # whether as many further clusters cross the first, with shocks of their own

    def data(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """One draw."""
        count = self.clusters or self.rows
        cluster = (count * np.linspace(0, 1, self.rows, endpoint=False) ** (3 if self.uneven else 1)).astype(int)
        draws = rng.normal(size=(OUTCOMES + 2, count))[:, cluster] + rng.normal(size=(OUTCOMES + 2, self.rows))
        crossing = np.arange(self.rows) % count
        if self.two_way:
            draws += rng.normal(size=(OUTCOMES + 2, count))[:, crossing]
        outcomes = np.sqrt(self.correlation) * draws[1] + np.sqrt(1 - self.correlation) * draws[2:]
        if self.gaps:
            outcomes[:2][rng.random((2, self.rows)) < 0.2] = np.nan
        return {"g": cluster, "h": crossing, "x": draws[0]} | {f"y{j}": outcome for j, outcome in enumerate(outcomes)}


DESIGNS = (
    NullDesign("Rows, HC1", None, 0.8, rows=1000),
    NullDesign("50 clusters, gaps", 50, 0.8, gaps=True),
    NullDesign("20 by 20 clusters", 20, 0.8, rows=400, two_way=True),
    NullDesign("20 uneven clusters", 20, 0.8, uneven=True),
    NullDesign("10 clusters", 10, 0.8),
    NullDesign("10 clusters", 10, 0.0),
    NullDesign("6 clusters", 6, 0.8),
    NullDesign("6 clusters", 6, 0.0),
)


def rejections(design: NullDesign, rng: np.random.Generator) -> list[float]:
    """The share of single tests that reject, and whether any does: unadjusted, under Holm, and under Romano-Wolf."""
    errors = {"cluster": ["g", "h"] if design.two_way else "g"} if design.clusters else {"vcov": "hc1"}
    formula = f"{' + '.join(f'y{j}' for j in range(OUTCOMES))} ~ x"
    fits = fwl.regress_many(formula, design.data(rng), threads=1, **errors)
    pvalues = np.array([fit.pvalue()["x"] for fit in fits.values()])
    rejects = bool((pvalues < SIZE).any())
    # No adjustment rejects unless some test does by itself.
    adjusted = [rejects and fits.tidy(adjust=method).p_adjusted.min() < SIZE for method in ("holm", "romano-wolf")]
    return [(pvalues < SIZE).mean(), rejects, *adjusted]


def main() -> None:
    """Print the share of rejections in each design."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("designs", type=int, nargs="*", default=range(len(DESIGNS)), help="their places, from 0")
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for place in arguments.designs:
        design, rng = DESIGNS[place], np.random.default_rng(place)
        shares = np.mean([rejections(design, rng) for _ in range(arguments.draws)], axis=0)
        rows.append([design.name, f"{design.correlation:g}", *(f"{share:.1%}" for share in shares)])
    print(markdown_table(["Design", "Correlation", "One test", "Any, unadjusted", "Holm", "Romano-Wolf"], rows))


if __name__ == "__main__":
    main()
