"""Poisson and logit with absorbed effects and clustered errors, against fereg's defaults.

python -m benchmarks.likelihood [--rows 1000000] [--seed 0] [--routes]

`--routes` times Poisson on `two_way` and on `airfare` from polars, from a Parquet file and as a command.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import fwl
from benchmarks.measure import figure, geometric_mean, in_turns, machine, markdown_table, peak_memory, run
from benchmarks.real import REAL
from benchmarks.workloads import REGRESSIONS, Regression

# The simulated index is this multiple of a linear workload's outcome without its noise.
SLOPE = 0.3
# fereg stops at a change of 1e-8 in the deviance.
AGREEMENT = 1e-4
ROUTES = ("polars", "parquet", "command")
# What a user of fereg would run in place of a command. Its arguments are the file, the formula and the cluster.
PEER_SCRIPT = """
import sys, fereg, pandas
print(fereg.fepois(sys.argv[2], pandas.read_parquet(sys.argv[1]), vcov={"CRV1": sys.argv[3]}).coef())
"""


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

    def ours(self, frame: Any, **options: Any) -> np.ndarray:
        """fwl's coefficients."""
        return getattr(fwl, self.family)(self.model.formula, frame, cluster=self.model.cluster, **options).coef().values

    def linear(self, frame: pd.DataFrame) -> object:
        """The same formula by least squares."""
        return fwl.regress(self.model.formula, frame, cluster=self.model.cluster)

    def theirs(self, frame: Any) -> np.ndarray:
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
    times = in_turns({"fwl": partial(case.ours, frame), "fereg": partial(case.theirs, frame)}, repeats=3, budget=4)
    extra = None if case in SMALL else bytes_beyond_linear(case, frame)
    line = [f"{case.family}, {case.name}", f"{len(frame):,}", *in_figures(times), figure(extra)]
    return line, times["fereg"] / times["fwl"]


def bytes_beyond_linear(case: Case, frame: pd.DataFrame) -> float | None:
    """For each row, the peak of resident memory less that of least squares: the median of three, as it varies."""
    case.linear(frame)
    gaps = []
    for _ in range(3):
        own, linear = (peak_memory(partial(call, frame)) for call in (case.ours, case.linear))
        if own is None or linear is None:
            return None
        gaps.append(own - linear)
    return 1e6 * statistics.median(gaps) / len(frame)


def by_route(case: Case, route: str, path: Path) -> dict[str, Callable[[], object]]:
    """fwl's call and fereg's, on the data in a file."""
    if route == "polars":
        frame = pl.read_parquet(path)
        return {"fwl": partial(case.ours, frame), "fereg": partial(case.theirs, frame)}
    if route == "parquet":
        return {"fwl": partial(case.ours, path), "fereg": lambda: case.theirs(pd.read_parquet(path))}
    formula, cluster = case.model.formula, case.model.cluster
    return {
        "fwl": partial(run, [sys.executable, "-m", "fwl", "poisson", path, formula, "--cluster", cluster]),
        "fereg": partial(run, [sys.executable, "-c", PEER_SCRIPT, path, formula, cluster]),
    }


def print_routes(rows: int, seed: int) -> None:
    """A table of times by the way in which the data arrives."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for case in (LARGE[0], SMALL[0]):
            frame, path, model = case.frame(rows, seed), Path(folder, f"{case.name}.parquet"), case.model
            frame[list(dict.fromkeys([model.outcome, *model.terms, *model.absorb, model.cluster]))].to_parquet(path)
            for route in ROUTES:
                calls = by_route(case, route, path)
                answers = [call() for call in calls.values()]
                if route != "command":
                    np.testing.assert_allclose(*answers, rtol=AGREEMENT, atol=AGREEMENT / 100)
                lines.append([f"{case.name}, {route}", f"{len(frame):,}", *in_figures(in_turns(calls, 3, budget=3))])
    print(markdown_table(["Poisson", "Rows", "fwl", "fereg", "Ratio"], lines))


def in_figures(times: dict[str, float]) -> list[str]:
    """The two times and their ratio."""
    return [figure(times["fwl"], " s"), figure(times["fereg"], " s"), figure(times["fereg"] / times["fwl"], "x")]


def main() -> None:
    """Print a table of times and memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--routes", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine(("fwl", "fereg")))
    if arguments.routes:
        print_routes(arguments.rows, arguments.seed)
        return
    rows, ratios = zip(*(measured(case, arguments.rows, arguments.seed) for case in LARGE + SMALL), strict=True)
    print(markdown_table(["Model", "Rows", "fwl", "fereg", "Ratio", "Bytes a row beyond regress"], rows))
    print(f"Geometric mean on the simulated data: {figure(geometric_mean(ratios[: len(LARGE)]), 'x')}")


if __name__ == "__main__":
    main()
