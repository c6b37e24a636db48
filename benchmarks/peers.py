"""One regression, run by fwl or by a peer: the whole call, from a frame in memory to standard errors."""

from __future__ import annotations

import importlib.util
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.measure import Failed, best_time, in_new_process, peak_memory, run
from benchmarks.workloads import VARIANTS, WORKLOADS

PEERS = ("fereg", "pyfixest", "fixest")
WARM_UP_ROWS = 20_000


@dataclass(frozen=True)
class Job:
    workload: str
    variant: str = "plain"
    rows: int = 1_000_000
    seed: int = 0
    repeats: int = 5
    timeout: float = 120  # for a tool's whole process; repeats stop after a quarter of it

    def frame(self) -> pl.DataFrame:
        return VARIANTS[self.variant].frame(WORKLOADS[self.workload], self.rows, self.seed)

    def data(self) -> Any:
        return self.frame() if VARIANTS[self.variant].polars else self.frame().to_pandas()


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float | None
    nobs: int
    coef: list[float]
    se: list[float]


def installed(tool: str) -> bool:
    if tool != "fixest":
        return importlib.util.find_spec(tool) is not None
    check = 'cat(all(c("fixest", "jsonlite") %in% rownames(installed.packages())))'
    return shutil.which("Rscript") is not None and run(["Rscript", "-e", check]) == "TRUE"


def _fwl(job: Job, data: Any) -> tuple[Any, int]:
    import fwl

    workload = WORKLOADS[job.workload]
    controls = " + ".join(workload.controls) if workload.categorical_control else workload.controls
    fit = fwl.regress(
        workload.formula,
        data,
        controls=controls or None,
        weights=VARIANTS[job.variant].weights,
        vcov=None if workload.cluster else "hc1",
        cluster=workload.cluster,
    )
    return fit, fit.nobs


def _feols(module: str, job: Job, data: Any, **options: Any) -> tuple[Any, int]:
    workload = WORKLOADS[job.workload]
    vcov = {"CRV1": workload.cluster} if workload.cluster else "HC1"
    feols = importlib.import_module(module).feols
    fit = feols(workload.long_formula, data, vcov=vcov, weights=VARIANTS[job.variant].weights, **options)
    return fit, fit._N


def _pyfixest(solver: str, job: Job, data: Any) -> tuple[Any, int]:
    import pyfixest

    return _feols("pyfixest", job, data, demeaner=getattr(pyfixest, solver)(), copy_data=False, store_data=False)


def _measure_here(regress: Callable[[Job, Any], tuple[Any, int]], job: Job) -> Result:
    def answer(data: Any) -> tuple[int, Any, Any]:
        fit, nobs = regress(job, data)
        return nobs, fit.coef(), fit.se()

    answer(replace(job, rows=min(job.rows, WARM_UP_ROWS)).data())  # imports and compilation are not measured
    data, answers = job.data(), []
    megabytes = peak_memory(lambda: answers.append(answer(data)))
    seconds = best_time(lambda: answer(data), job.repeats, job.timeout / 4)
    nobs, coef, se = answers[0]
    terms = WORKLOADS[job.workload].terms
    return Result(seconds, megabytes, int(nobs), [float(coef[t]) for t in terms], [float(se[t]) for t in terms])


def _measure_pyfixest(job: Job) -> Result:
    """The better of its two solvers. Alternating projections can take minutes, so they get only the time to win."""
    start = time.perf_counter()
    lsmr = in_new_process(_measure_here, partial(_pyfixest, "LsmrDemeaner"), job, timeout=job.timeout)
    if not WORKLOADS[job.workload].absorb:
        return lsmr
    limit = 1.5 * (time.perf_counter() - start)
    try:
        alternating = in_new_process(_measure_here, partial(_pyfixest, "MapDemeaner"), job, timeout=limit)
    except Failed:
        return lsmr
    return min(lsmr, alternating, key=lambda result: result.seconds)


def _measure_fixest(job: Job) -> Result:
    workload, frame = WORKLOADS[job.workload], job.frame()
    with tempfile.TemporaryDirectory() as name:
        folder, kinds = Path(name), {}
        for column in frame:
            if column.dtype == pl.String:
                kinds[column.name] = "text"
                (folder / column.name).write_text("\n".join(column) + "\n")
            else:  # R has no 64-bit integers; as doubles, random ids still differ
                small = column.dtype.is_integer() and column.max() < 2**31
                kinds[column.name] = "integer" if small else "double"
                column.to_numpy().astype("int32" if small else "float64").tofile(folder / column.name)
        request = {
            "kinds": kinds,
            "rows": frame.height,
            "formula": workload.long_formula.replace("C(", "factor("),
            "terms": workload.terms,
            "cluster": workload.cluster,
            "weights": VARIANTS[job.variant].weights,
            "repeats": job.repeats,
            "budget": job.timeout / 4,
        }
        (folder / "job.json").write_text(json.dumps(request))
        return Result(**json.loads(run(["Rscript", Path(__file__).with_name("fixest.R"), folder], job.timeout)))


def measure(tool: str, job: Job) -> Result:
    """Time one tool in a process of its own, or raise `Failed`."""
    if tool == "pyfixest":
        return _measure_pyfixest(job)
    if tool == "fixest":
        return _measure_fixest(job)
    return in_new_process(_measure_here, _fwl if tool == "fwl" else partial(_feols, tool), job, timeout=job.timeout)
