"""Lin's adjustment by `experiment`, against the same regression written by hand in fereg and pyfixest.

python -m benchmarks.experiment [--rows 3000000 100000] [--seed 0] [--peers fereg pyfixest]

The peers' time includes centring the covariates and multiplying them by the treatment. They use HC1 and CR1, which
are their quickest robust errors, while `experiment` uses HC2 and CR2 and also gives the unadjusted effect.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import causaldata
import numpy as np
import pandas as pd
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run

AGREEMENT = 1e-6
# A tool is not run again once it has taken this many seconds.
BUDGET = 1.5
LEVELS = 10
CLUSTER_SIZE = 20
NUMBERS = ["x0", "x1", "x2", "x3", "x4"]


@dataclass(frozen=True)
class Comparison:
    """A frame with the columns `y` and `treated`, and what to adjust for."""

    name: str
    frame: pd.DataFrame
    numbers: list[str]
    category: str | None = None
    strata: str | None = None
    cluster: str | None = None

    @property
    def formula(self) -> str:
        terms = ["treated", *self.numbers, *([f"C({self.category})"] if self.category else [])]
        return f"y ~ {' + '.join(terms)}" + (f" | {self.strata}" if self.strata else "")


def simulated(rows: int, seed: int) -> Iterator[Comparison]:
    """An A/B test whose effect differs with the covariates."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in NUMBERS})
    frame["g"], frame["user"] = rng.integers(LEVELS, size=rows), rng.integers(rows // CLUSTER_SIZE, size=rows)
    frame["treated"] = rng.integers(2, size=rows)[frame.user]
    frame["y"] = frame.x0 + 0.1 * frame.g + frame.treated * (0.1 + 0.2 * frame.x0) + rng.normal(size=rows)
    yield Comparison(f"{rows:,} rows, one covariate", frame, NUMBERS[:1])
    yield Comparison(f"{rows:,} rows, five", frame, NUMBERS)
    yield Comparison(f"{rows:,} rows, one and a category", frame, NUMBERS[:1], category="g")
    yield Comparison(f"{rows:,} rows, five and strata", frame, NUMBERS, strata="g")
    yield Comparison(f"{rows:,} rows, one, clustered", frame, NUMBERS[:1], cluster="user")


def real() -> Iterator[Comparison]:
    """The National Supported Work Demonstration, and Thornton's incentives to learn an HIV test's result."""
    work = causaldata.nsw_mixtape.load_pandas().data.rename(columns={"re78": "y", "treat": "treated"})
    yield Comparison(f"Supported Work, {len(work):,} rows", work, ["age", "educ", "black", "marr", "re74", "re75"])
    tests = causaldata.thornton_hiv.load_pandas().data.rename(columns={"got": "y", "any": "treated"}).dropna()
    yield Comparison(f"Thornton, {len(tests):,} rows", tests.astype(float), ["age", "distvct", "hiv2004"])


def ours(job: Comparison, data: Any) -> float:
    """The adjusted effect, after all that a summary holds is worked out."""
    return fwl.experiment(job.formula, data, cluster=job.cluster).to_dict()["coefficients"][0]["estimate"]


def by_hand(job: Comparison, peer: str) -> float:
    """The same from the regression on the treatment, the centred covariates and their products."""
    frame = job.frame
    treated = frame["treated"].to_numpy(float)
    covariates = [frame[name].to_numpy(float) for name in job.numbers]
    if group := job.category or job.strata:  # its own effect is absorbed, which is quicker than dummies
        covariates += [frame[group].to_numpy() == level for level in range(1, LEVELS)]
    columns = {"treated": treated} | dict(zip(job.numbers, covariates, strict=False))
    columns |= {f"product{j}": (values - values.mean()) * treated for j, values in enumerate(covariates)}
    formula = f"y ~ {' + '.join(columns)}" + (f" | {group}" if group else "")
    others = {name: frame[name].to_numpy() for name in ("y", group, job.cluster) if name}
    vcov = {"CRV1": job.cluster} if job.cluster else "hetero"
    fit = import_module(peer).feols(formula, pd.DataFrame(columns | others, copy=False), vcov=vcov)
    fit.se()
    return float(fit.coef()["treated"])


def measure(job: Comparison, path: Path, peers: list[str]) -> list[str]:
    """Each route's time and each peer's, and the fastest peer's over ours on pandas."""
    job.frame.to_parquet(path)
    found = {}

    def keeping(name: str, call: Callable[[], float]) -> Callable[[], None]:
        return lambda: found.update({name: call()})

    inputs = {"pandas": job.frame, "polars": pl.from_pandas(job.frame), "Parquet": path}
    calls = {name: keeping(name, partial(ours, job, data)) for name, data in inputs.items()}
    calls |= {peer: keeping(peer, partial(by_hand, job, peer)) for peer in peers}
    # The command comes last, so that threads which a peer leaves spinning do not slow the next turn.
    options = ["--cluster", job.cluster] if job.cluster else []
    calls["command"] = partial(run, [sys.executable, "-m", "fwl", "experiment", path, job.formula, *options])
    times = in_turns(calls, repeats=3, budget=BUDGET)
    if not np.allclose(list(found.values()), found["pandas"], rtol=AGREEMENT):
        raise SystemExit(f"The estimates of {job.name} differ: {found}")
    return [job.name, *map(figure, times.values()), figure(min(times[peer] for peer in peers) / times["pandas"], "x")]


def main() -> None:
    """Print the seconds that each job takes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[3_000_000, 100_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="+", choices=["fereg", "pyfixest"], default=["fereg", "pyfixest"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for job in simulated(1000, arguments.seed):  # a peer's first run loads its code, and would use up its budget
        for peer in arguments.peers:
            by_hand(job, peer)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "experiment.parquet")
        rows = [measure(job, path, arguments.peers) for job in real()]
        for size in sorted(arguments.rows):
            rows += [measure(job, path, arguments.peers) for job in simulated(size, arguments.seed)]
    print(machine(["fwl", *arguments.peers]))
    print(markdown_table(["Seconds", "pandas", "polars", "Parquet", *arguments.peers, "command", "Ratio"], rows))


if __name__ == "__main__":
    main()
