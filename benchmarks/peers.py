"""One regression, run by fwl or by a peer: the whole call, from a frame in memory to standard errors."""

from __future__ import annotations

import importlib.util
import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.measure import Failed, in_new_process, in_turns, peak_memory, run, seconds
from benchmarks.real import REAL
from benchmarks.workloads import VARIANTS, WORKLOADS, Regression

PEERS = ("fereg", "pyfixest", "fixest")
WARM_UP_ROWS = 20_000


@dataclass(frozen=True)
class Job:
    workload: str
    variant: str = "plain"
    rows: int = 1_000_000
    seed: int = 0
    repeats: int = 5
    timeout: float = 120  # for a process that tries a slow tool; a tool's repeats stop after a quarter of it

    @property
    def model(self) -> Regression:
        return (WORKLOADS | REAL)[self.workload]

    @property
    def columns(self) -> list[str]:
        """The columns that the regression reads."""
        names = [
            *re.findall(r"\b(?!C\()\w+", self.model.long_formula),
            self.model.cluster,
            VARIANTS[self.variant].weights,
        ]
        return list(dict.fromkeys(filter(None, names)))

    def frame(self) -> pl.DataFrame:
        return VARIANTS[self.variant].frame(self.model, self.rows, self.seed)

    def data(self, folder: str) -> Any:
        """What each tool is given. A file is written to the folder."""
        frame, given_as = self.frame(), VARIANTS[self.variant].given_as
        if given_as == "csv":
            frame.write_csv(path := Path(folder, "data.csv"))
            return path
        return frame if given_as == "polars" else frame.to_pandas()


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float | None
    nobs: int
    coef: list[float]
    se: list[float]


# A tool gives the count of rows, the coefficients and the standard errors.
Tool = Callable[[Job, Any], tuple[int, Any, Any]]


def installed(tool: str) -> bool:
    if tool != "fixest":
        return importlib.util.find_spec(tool) is not None
    check = 'cat(all(c("fixest", "jsonlite") %in% rownames(installed.packages())))'
    return shutil.which("Rscript") is not None and run(["Rscript", "-e", check]) == "TRUE"


def _fwl(job: Job, data: Any) -> tuple[int, Any, Any]:
    import fwl

    model = job.model
    is_formula = any("(" in control for control in model.controls)
    fit = fwl.regress(
        model.formula,
        data,
        controls=(" + ".join(model.controls) if is_formula else model.controls) or None,
        weights=VARIANTS[job.variant].weights,
        vcov=None if model.cluster else "hc1",
        cluster=model.cluster,
    )
    return fit.nobs, fit.coef(), fit.se()


def _feols(module: str, job: Job, data: Any, **options: Any) -> tuple[int, Any, Any]:
    model, weights = job.model, VARIANTS[job.variant].weights
    if isinstance(data, Path):
        data = pl.read_csv(data, columns=job.columns)
    vcov = {"CRV1": model.cluster} if model.cluster else "HC1"
    fit = importlib.import_module(module).feols(model.long_formula, data, vcov=vcov, weights=weights, **options)
    return fit._N, fit.coef(), fit.se()


def _pyfixest(solver: str, job: Job, data: Any) -> tuple[int, Any, Any]:
    import pyfixest

    return _feols("pyfixest", job, data, demeaner=getattr(pyfixest, solver)(), copy_data=False, store_data=False)


def _measure_in_turns(tools: dict[str, Tool], job: Job) -> dict[str, Result]:
    """Each tool's answer and memory, and its time when the tools take turns in this process."""
    answers, megabytes = {}, {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        small = replace(job, rows=min(job.rows, WARM_UP_ROWS)).data(folder)
        for tool in tools.values():  # imports and compilation are not measured
            tool(job, small)
        data = job.data(folder)
        calls = {name: partial(tool, job, data) for name, tool in tools.items()}
        for name, call in calls.items():
            megabytes[name] = peak_memory(lambda name=name, call=call: answers.update({name: call()}))
        times = in_turns(calls, job.repeats, budget=job.timeout / 4)

    def of_terms(values: Any) -> list[float]:
        return [float(values[term]) for term in job.model.terms]

    return {
        name: Result(times[name], megabytes[name], int(nobs), of_terms(coef), of_terms(se))
        for name, (nobs, coef, se) in answers.items()
    }


def _better_pyfixest(job: Job) -> Tool:
    """The faster of its two solvers. Alternating projections can take minutes, so they get only the time to win."""
    times: dict[Tool, float] = {}

    def attempt(solver: str, timeout: float) -> None:
        tool = partial(_pyfixest, solver)
        results = in_new_process(_measure_in_turns, {solver: tool}, replace(job, repeats=1), timeout=timeout)
        times[tool] = results[solver].seconds

    taken = seconds(partial(attempt, "LsmrDemeaner", job.timeout))
    if job.model.absorb:
        with suppress(Failed):
            attempt("MapDemeaner", 1.5 * taken)
    return min(times, key=times.get)


def _measure_fixest(job: Job) -> Result:
    if VARIANTS[job.variant].given_as != "pandas":
        raise Failed("timed from a frame only")
    workload, frame = job.model, job.frame().select(job.columns)
    with tempfile.TemporaryDirectory() as name:
        folder, kinds = Path(name), {}
        for column in frame:
            if not column.dtype.is_numeric():
                kinds[column.name] = "text"
                (folder / column.name).write_text("\n".join(column.cast(pl.String).fill_null("")) + "\n")
            else:  # R has no 64-bit integers; as doubles, random ids still differ
                small = column.dtype.is_integer() and not column.has_nulls() and column.max() < 2**31
                kinds[column.name] = "integer" if small else "double"
                column.to_numpy().astype("int32" if small else "float64").tofile(folder / column.name)
        request = {
            "kinds": kinds,
            "rows": frame.height,
            "formula": workload.long_formula.replace("C(", "factor("),
            "terms": list(workload.terms),
            "cluster": workload.cluster,
            "weights": VARIANTS[job.variant].weights,
            "repeats": job.repeats,
            "budget": job.timeout / 4,
        }
        (folder / "job.json").write_text(json.dumps(request))
        return Result(**json.loads(run(["Rscript", Path(__file__).with_name("fixest.R"), folder], job.timeout)))


def measure(tools: list[str], job: Job) -> tuple[dict[str, Result], dict[str, str]]:
    """The result of each tool that finished, and why each other did not. R's fixest runs alone."""
    in_python: dict[str, Tool] = {}
    results, failures = {}, {}
    for name in tools:
        try:
            if name == "fixest":
                results[name] = _measure_fixest(job)
            elif name == "pyfixest":
                in_python[name] = _better_pyfixest(job)
            else:
                in_python[name] = _fwl if name == "fwl" else partial(_feols, name)
        except Failed as failure:
            failures[name] = str(failure)
    return _measure_in_turns(in_python, job) | results, failures
