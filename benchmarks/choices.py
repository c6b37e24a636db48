"""Bias and coverage of logit and probit coefficients and of average marginal effects, on simulated panels.

python -m benchmarks.choices [--draws 100] [--seed 0]
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import fwl
from benchmarks.measure import markdown_table

ROWS = 4000
MEANS = {"logit": special.expit, "probit": special.ndtr, "poisson": np.exp}
SLOPES = {"logit": stats.logistic.pdf, "probit": stats.norm.pdf, "poisson": np.exp}


@dataclass(frozen=True)
class Panel:
    """A true model, with effects of units and periods that are correlated with `x`."""

    family: str
    periods: int
    slope: float
    persistence: float = 0.0  # the coefficient of the outcome before, which is then the one that is judged
    weighted: bool = False
    clustered: bool = False

    @property
    def name(self) -> str:
        """Its row's heading."""
        kinds = {"lagged outcome": self.persistence, "weights": self.weighted, "clustered": self.clustered}
        return ", ".join([self.family, f"{self.periods} periods", *(kind for kind, has in kinds.items() if has)])

    def draw(self, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
        """A frame, and the true average marginal effect in its rows."""
        shape, mean = (ROWS // self.periods, self.periods + 1), MEANS[self.family]
        effects = 0.7 * rng.normal(size=(shape[0], 1)) + 0.2 * rng.normal(size=shape[1])
        x, y = rng.normal(size=shape) + effects / 2, np.zeros(shape)
        static = self.slope * x + effects
        for t in range(shape[1]):
            expected = mean(static[:, t] + self.persistence * y[:, t - 1])
            y[:, t] = rng.poisson(expected) if self.family == "poisson" else rng.random(shape[0]) < expected
        unit, period = np.divmod(np.arange(shape[0] * self.periods), self.periods)
        frame = pd.DataFrame({"unit": unit, "period": period, "y": y[:, 1:].ravel(), "x": x[:, 1:].ravel()})
        frame["before"], frame["w"] = y[:, :-1].ravel(), rng.uniform(0.2, 2, len(frame)) ** self.weighted
        index = static[:, 1:].ravel()
        by_row = (
            mean(index + self.persistence) - mean(index)
            if self.persistence
            else SLOPES[self.family](index) * self.slope
        )
        return frame, float(np.average(by_row, weights=frame.w))

    def judged(self, rng: np.random.Generator) -> list[float]:
        """One draw's coefficient, plain and by default, and its marginal effect over the truth; whether each covers."""
        frame, true_effect = self.draw(rng)
        term, truth = ("before", self.persistence) if self.persistence else ("x", self.slope)
        fit = getattr(fwl, self.family)(
            f"y ~ x{' + before' * bool(self.persistence)} | unit + period",
            frame,
            weights="w" if self.weighted else None,
            cluster="unit" if self.clustered else None,
        )
        figures = [fit.to_dict().get("uncorrected", fit.coef())[term]]
        for result, true, unit in ((fit, truth, 1.0), (fit.marginal_effects(term), true_effect, true_effect)):
            low, high = result.confint().loc[term]
            figures += [result.coef()[term] / unit, low <= true <= high]
        return figures


PANELS = [
    Panel("logit", 10, 0.3),
    Panel("logit", 10, 1.0, clustered=True),
    Panel("probit", 10, 0.6, weighted=True),
    Panel("logit", 10, 1.0, persistence=1.0),
    Panel("logit", 4, 1.0),
    Panel("logit", 3, 2.0),
    Panel("logit", 2, 1.0),
    Panel("poisson", 10, 0.5),
    Panel("poisson", 10, 0.5, clustered=True),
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
        plain, default, covered, effect, effect_covered = np.mean(
            [panel.judged(rng) for _ in range(arguments.draws)], axis=0
        )
        figures = [f"{plain:.3f}", f"{default:.3f}", f"{covered:.0%}", f"{effect:.2f}", f"{effect_covered:.0%}"]
        rows.append([panel.name, f"{panel.persistence or panel.slope:g}", *figures])
    print(markdown_table(["Panel", "Truth", "Plain", "Default", "Covers", "Marginal effect / truth", "Covers"], rows))


if __name__ == "__main__":
    main()
