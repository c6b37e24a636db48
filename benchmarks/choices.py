"""Bias and coverage of logit and probit coefficients and of average marginal effects, on simulated panels.

python -m benchmarks.choices [--draws 100] [--seed 0]
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import fwl
from benchmarks.measure import markdown_table
from fwl.errors import NotEstimable

MEANS = {"logit": special.expit, "probit": special.ndtr, "poisson": np.exp}
SLOPES = {"logit": stats.logistic.pdf, "probit": stats.norm.pdf, "poisson": np.exp}


@dataclass(frozen=True)
class Panel:
    """A true model, with effects of units and periods that are correlated with `x`."""

    family: str
    periods: int
    slope: float
    persistence: float = 0.0  # the coefficient of the outcome before, which is then the one that is judged
    rows: int = 4000
    intercept: float = 0.0
    spread: float = 0.7  # of the units' effects
    kind: str = ""  # "weights", "clustered", "unbalanced" or "three effects"

    @property
    def name(self) -> str:
        """Its row's heading."""
        kinds = {"lagged outcome": self.persistence, "rare": self.intercept, self.kind: self.kind}
        return ", ".join([self.family, f"{self.periods} periods", *(kind for kind, has in kinds.items() if has)])

    def draw(self, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
        """A frame, and the true average marginal effect in its rows."""
        shape, mean = (self.rows // self.periods, self.periods + 1), MEANS[self.family]
        effects = self.spread * rng.normal(size=(shape[0], 1)) + 0.2 * rng.normal(size=shape[1])
        x, y = rng.normal(size=shape) + effects / 2, np.zeros(shape)
        static = self.intercept + self.slope * x + effects
        for t in range(shape[1]):
            expected = mean(static[:, t] + self.persistence * y[:, t - 1])
            y[:, t] = rng.poisson(expected) if self.family == "poisson" else rng.random(shape[0]) < expected
        unit, period = np.divmod(np.arange(shape[0] * self.periods), self.periods)
        frame = pd.DataFrame({"unit": unit, "period": period, "y": y[:, 1:].ravel(), "x": x[:, 1:].ravel()})
        frame["before"], frame["w"] = y[:, :-1].ravel(), rng.uniform(0.2, 2, len(frame)) ** (self.kind == "weights")
        frame["third"] = rng.integers(50, size=len(frame))
        index = static[:, 1:].ravel()
        by_row = (
            mean(index + self.persistence) - mean(index)
            if self.persistence
            else SLOPES[self.family](index) * self.slope
        )
        kept = period < (rng.integers(2, self.periods + 1, shape[0])[unit] if self.kind == "unbalanced" else np.inf)
        return frame[kept], float(np.average(by_row[kept], weights=frame.w[kept]))

    def judged(self, rng: np.random.Generator) -> list[float]:
        """One draw's plain coefficient, and `figures` of the default one and of its marginal effect."""
        frame, true_effect = self.draw(rng)
        term, truth = ("before", self.persistence) if self.persistence else ("x", self.slope)
        fit = getattr(fwl, self.family)(
            f"y ~ x{' + before' * bool(self.persistence)} | unit + period{' + third' * (self.kind == 'three effects')}",
            frame,
            weights="w" if self.kind == "weights" else None,
            cluster="unit" if self.kind == "clustered" else None,
        )
        try:
            of_effect = figures(fit.marginal_effects(term), term, true_effect)
        except NotEstimable:
            of_effect = [np.nan] * 3
        return [fit.to_dict().get("uncorrected", fit.coef())[term] / truth, *figures(fit, term, truth), *of_effect]


def figures(result: Any, term: str, truth: float) -> list[float]:
    """An estimate and half the width of its 95% interval, both over the truth, and whether the interval holds it."""
    low, high = result.confint().loc[term]
    return [result.coef()[term] / truth, (high - low) / 2 / abs(truth), low <= truth <= high]


PANELS = [
    Panel("logit", 10, 0.3),
    Panel("logit", 10, 1.5, rows=40_000, kind="clustered"),
    Panel("probit", 10, 0.6, kind="weights"),
    Panel("probit", 8, 0.5, rows=20_000, intercept=-2.0, spread=0.4),
    Panel("logit", 9, -0.8, rows=20_000, spread=1.5, kind="unbalanced"),
    Panel("logit", 10, 0.8, kind="three effects"),
    Panel("logit", 10, 1.0, persistence=1.0),
    Panel("probit", 6, 0.4, persistence=0.9, rows=12_000),
    Panel("logit", 4, 1.0),
    Panel("logit", 3, 2.0),
    Panel("logit", 2, 1.0),
    Panel("poisson", 10, 0.5, kind="clustered"),
]


def main() -> None:
    """Print the mean estimates and the share of 95% intervals that cover the truth."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = []
    for panel in PANELS:
        rng = np.random.default_rng(arguments.seed)
        plain, *means = np.mean([panel.judged(rng) for _ in range(arguments.draws)], axis=0)
        cells = [f"{panel.rows:,}", f"{panel.persistence or panel.slope:g}", f"{plain:.2f}"]
        for estimate, margin, covered in (means[:3], means[3:]):
            cells += ["refused", ""] if np.isnan(estimate) else [f"{estimate:.2f} ± {margin:.2f}", f"{covered:.0%}"]
        rows.append([panel.name, *cells])
    print(markdown_table(["Panel", "Rows", "Truth", "Plain", "Default", "Covers", "Marginal effect", "Covers"], rows))


if __name__ == "__main__":
    main()
