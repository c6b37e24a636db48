"""Poisson and logit with absorbed effects and clustered errors, against fereg's defaults.

python -m benchmarks.likelihood [--rows 1000000] [--seed 0]
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import figure, geometric_mean, in_turns, machine, markdown_table, peak_memory
from benchmarks.real import REAL
from benchmarks.workloads import REGRESSIONS, Regression

# The simulated index is this multiple of a linear workload's outcome without its noise.
SLOPE = 0.3
# fereg stops at a change of 1e-8 in the deviance.
AGREEMENT = 1e-4


@dataclass(frozen=True)
class Case:
    """A family on a workload."""

    family: str
    name: str
    model: Regression

    def frame(self, rows: int, seed: int) -> pd.DataFrame:
        """Real data as it is, or a workload with its outcome drawn again from the family."""
        frame = self.model.frame(rows, seed).to_pandas()
        if self.name not in REGRESSIONS:
            return frame
        rng = np.random.default_rng([seed, 2])
        effects = sum(rng.normal(size=frame[name].max() + 1)[frame[name]] for name in self.model.absorb)
        index = SLOPE * (effects + sum(frame[term] / place for place, term in enumerate(self.model.terms, 1)))
        drawn = rng.poisson(np.exp(index)) if self.family == "poisson" else index + rng.logistic(size=len(index)) > 0
        return frame.assign(y=np.asarray(drawn, float))

    def ours(self, frame: pd.DataFrame, **options: Any) -> np.ndarray:
        """fwl's coefficients."""
        return getattr(fwl, self.family)(self.model.formula, frame, cluster=self.model.cluster, **options).coef().values

    def linear(self, frame: pd.DataFrame) -> object:
        """The same formula by least squares."""
        return fwl.regress(self.model.formula, frame, cluster=self.model.cluster)

    def theirs(self, frame: pd.DataFrame) -> np.ndarray:
        """fereg's coefficients."""
        import fereg

        fit = fereg.fepois if self.family == "poisson" else partial(fereg.feglm, family=self.family)
        return np.asarray(fit(self.model.formula, frame, vcov={"CRV1": self.model.cluster}).coef())


LARGE = [
    *(Case("poisson", name, REGRESSIONS[name]) for name in ("two_way", "gravity", "mobility")),
    Case("logit", "two_way", REGRESSIONS["two_way"]),
]
SMALL = [
    Case("poisson", "airfare", replace(REAL["airfare"], outcome="passen", terms=("concen", "lfare"))),
    Case("poisson", "countymurders", replace(REAL["countymurders"], outcome="murders")),
    Case("logit", "wagepan", replace(REAL["wagepan"], outcome="union", terms=("married", "lwage", "expersq"))),
]


def measured(case: Case, rows: int, seed: int) -> tuple[list[str], float]:
    """A row of the table, and the ratio of the times."""
    frame = case.frame(rows, seed)
    plain = {} if case.family == "poisson" else {"correction": "none"}
    np.testing.assert_allclose(case.ours(frame, **plain), case.theirs(frame), rtol=AGREEMENT, atol=AGREEMENT / 100)
    case.linear(frame)
    times = in_turns({"fwl": partial(case.ours, frame), "fereg": partial(case.theirs, frame)}, repeats=3, budget=4)
    own, linear = (peak_memory(partial(call, frame)) for call in (case.ours, case.linear))
    extra = None if own is None or linear is None or case in SMALL else 1e6 * (own - linear) / len(frame)
    ratio = times["fereg"] / times["fwl"]
    figures = [figure(times["fwl"], " s"), figure(times["fereg"], " s"), figure(ratio, "x"), figure(extra)]
    return [f"{case.family}, {case.name}", f"{len(frame):,}", *figures], ratio


def main() -> None:
    """Print a table of times and memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows, ratios = zip(*(measured(case, arguments.rows, arguments.seed) for case in LARGE + SMALL), strict=True)
    print(machine(("fwl", "fereg")))
    print(markdown_table(["Model", "Rows", "fwl", "fereg", "Ratio", "Bytes a row beyond regress"], rows))
    print(f"Geometric mean on the simulated data: {figure(geometric_mean(ratios[: len(LARGE)]), 'x')}")


if __name__ == "__main__":
    main()
