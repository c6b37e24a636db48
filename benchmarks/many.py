"""Ten outcomes, three nested models and ten subsamples with worker and year effects, against fereg.

python -m benchmarks.many [--rows 1000000] [--variant plain] [--cpu] [JOB ...]

`--cpu` counts processor time, for a machine that is busy with other work.
"""

from __future__ import annotations

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

import fwl
from benchmarks import measure
from benchmarks.measure import figure, in_turns, machine, markdown_table
from benchmarks.workloads import REGRESSIONS, VARIANTS

OUTCOMES = 10
AGREEMENT = 1e-6
EFFECTS = "worker + year"


def terms(first: int, stop: int) -> str:
    """Some of the workload's regressors."""
    return " + ".join(f"x{j}" for j in range(first, stop))


@dataclass(frozen=True)
class Job:
    """Several models, which both tools write alike."""

    name: str
    formula: str
    split: str | None = None


JOBS = {
    "outcomes": Job("Ten outcomes", f"{' + '.join(f'y{j}' for j in range(OUTCOMES))} ~ {terms(0, 10)} | {EFFECTS}"),
    "nested": Job("Three nested models", f"y0 ~ x0 + csw0({terms(1, 5)}, {terms(5, 10)}) | {EFFECTS}"),
    "split": Job("Ten subsamples", f"y0 ~ {terms(0, 10)} | {EFFECTS}", split="part"),
}


def panel(rows: int, variant: str) -> pl.DataFrame:
    """The two-way workload with further outcomes, and a column that divides the workers."""
    frame, rng = VARIANTS[variant].frame(REGRESSIONS["two_way"], rows, seed=0), np.random.default_rng(1)
    outcomes = {f"y{j}": frame["y"] + rng.normal(size=frame.height) for j in range(OUTCOMES)}
    return frame.with_columns(**outcomes, part=frame["worker"].rank("dense") % 10)


def ours(job: Job, data: pl.DataFrame, cluster: str | None) -> list[np.ndarray]:
    """fwl's coefficients and standard errors."""
    fits = fwl.regress_many(job.formula, data, split=job.split, cluster=cluster)
    return [np.array([fit.coef(), fit.se()]) for fit in fits.values()]


def theirs(job: Job, data: pl.DataFrame, cluster: str | None) -> list[np.ndarray]:
    """fereg's coefficients and standard errors."""
    import fereg

    split = {"split": job.split} if job.split else {}
    fits = fereg.feols(job.formula, data, vcov={"CRV1": cluster} if cluster else "iid", **split)
    return [np.array([fit.coef(), fit.se()], float) for fit in fits.to_list()]


def cpu_seconds(call: partial[object]) -> float:
    """The processor time of one call, over all its threads."""
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    """Print a table of times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--variant", choices=("plain", "shuffled", "missing", "text_ids"), default="plain")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.cpu:
        measure.seconds = cpu_seconds
    data, rows = panel(arguments.rows, arguments.variant), []
    for job in (JOBS[name] for name in arguments.jobs):
        for cluster in (None, "worker"):
            calls = {"fwl": partial(ours, job, data, cluster), "fereg": partial(theirs, job, data, cluster)}
            for own, peer in zip(*(call() for call in calls.values()), strict=True):
                np.testing.assert_allclose(own, peer, rtol=AGREEMENT)
            times = in_turns(dict(calls), repeats=3, budget=4)
            figures = [figure(times["fwl"], " s"), figure(times["fereg"], " s")]
            rows.append(
                [job.name, "by worker" if cluster else "iid", *figures, figure(times["fereg"] / times["fwl"], "x")]
            )
    print(machine(("fwl", "fereg")))
    print(markdown_table(["Job", "Errors", "fwl", "fereg", "Ratio"], rows))


if __name__ == "__main__":
    main()
