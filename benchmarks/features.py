"""Time every public feature through every interface, on small and on large data.

Each time is the whole job, the fit included: from a pandas frame, a polars frame or a Parquet path in a warm process,
or one run of the command. The data is the `two_way` workload. The last column is fereg from pandas, where it has the
feature; for the rest, compare with the first row.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run, write_json
from benchmarks.peers import installed
from benchmarks.workloads import WORKLOADS

TERMS = WORKLOADS["two_way"].terms
PLAIN = WORKLOADS["two_way"].formula
SHORT, TRENDS = PLAIN.replace(" + x1 + x2", ""), PLAIN.replace("worker", "worker[t]")
IV = PLAIN.replace(" + x9", "") + " | x9 ~ z + z2"
BY_YEAR = {"controls": TERMS[:2], "absorb": "region"}
BY_YEAR_OPTIONS = ("--controls", "x0 + x1", "--absorb", "region")
INTERFACES = ("pandas", "polars", "Parquet", "command", "fereg")
WORKER, HAC = {"CRV1": "worker"}, {"time_id": "year", "panel_id": "worker", "lag": 2}


@dataclass(frozen=True)
class Feature:
    call: Callable[[Any], object]
    command: tuple[str, ...] = ()  # the file goes after the first word; OUT stands for a scratch folder
    peer: Callable[[Any], object] | None = None


def fit(data: Any, formula: str = PLAIN, **options: Any) -> fwl.Fit:
    return fwl.regress(formula, data, **({"cluster": "worker"} | options))


def feols(data: Any, formula: str = PLAIN, **options: Any) -> Any:
    import fereg

    return fereg.feols(formula, data, **({"vcov": WORKER} | options))


def regress(*options: str, formula: str = PLAIN, command: str = "regress") -> tuple[str, ...]:
    clustered = {"--vcov", "--cluster"}.isdisjoint(options)
    return command, formula, *options, *("--cluster", "worker") * clustered


def unclustered(vcov: Any) -> Callable[[Any], object]:
    return partial(fit, vcov=vcov, cluster=None)


def report(data: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fit(data).report("x0", Path(folder, "report.html"))


explain = partial(regress, "--term", "x0", command="explain")
FEATURES = {
    "regress, CR1": Feature(fit, regress(), feols),
    "weights": Feature(partial(fit, weights="w"), regress("--weights", "w"), partial(feols, weights="w")),
    "HC1": Feature(unclustered("hc1"), regress("--vcov", "hc1"), partial(feols, vcov="HC1")),
    "HC3": Feature(unclustered("hc3"), regress("--vcov", "hc3"), partial(feols, vcov="HC3")),
    "two-way clusters": Feature(
        partial(fit, cluster=["worker", "year"]),
        regress("--cluster", "worker", "--cluster", "year"),
        partial(feols, vcov={"CRV1": "worker + year"}),
    ),
    "CR2": Feature(partial(fit, vcov="cr2"), regress("--vcov", "cr2", "--cluster", "worker")),
    "CR2, weighted": Feature(
        partial(fit, vcov="cr2", weights="w"), regress("--vcov", "cr2", "--cluster", "worker", "--weights", "w")
    ),
    "CR3, 50 clusters": Feature(
        partial(fit, vcov="cr3", cluster="region"),
        regress("--vcov", "cr3", "--cluster", "region"),
        partial(feols, vcov={"CRV3": "region"}),
    ),
    "Newey-West": Feature(
        unclustered(fwl.NeweyWest("year", "worker", 2)),
        regress("--vcov", "nw", "--time", "year", "--unit", "worker", "--lags", "2"),
        partial(feols, vcov="NW", vcov_kwargs=HAC),
    ),
    "Driscoll-Kraay": Feature(
        unclustered(fwl.DriscollKraay("year", 2)),
        regress("--vcov", "dk", "--time", "year", "--lags", "2"),
        partial(feols, vcov="DK", vcov_kwargs=HAC),
    ),
    "instruments": Feature(partial(fit, formula=IV), regress(formula=IV), partial(feols, formula=IV)),
    "first stage, overid, Anderson-Rubin": Feature(
        lambda data: [(iv := fit(data, IV)).first_stage(), iv.overid(), iv.anderson_rubin()],
        regress("--overid", "--anderson-rubin", formula=IV),
    ),
    "varying slopes": Feature(partial(fit, formula=TRENDS), regress(formula=TRENDS), partial(feols, formula=TRENDS)),
    "test": Feature(lambda data: fit(data).test("x0 = x1"), regress("--test", "x0 = x1")),
    "wild bootstrap, 50 clusters": Feature(
        lambda data: fit(data, cluster="region").wild_bootstrap("x0"),
        regress("--cluster", "region", "--bootstrap", "x0"),
    ),
    "resid": Feature(
        lambda data: fit(data).resid(), regress("-o", "OUT/rows.parquet", "--force"), lambda data: feols(data).resid()
    ),
    "leverage": Feature(lambda data: fit(data).leverage(), regress("-o", "OUT/rows.parquet", "--leverage", "--force")),
    "fixef": Feature(
        lambda data: fit(data).fixef(), regress("--fixef", "OUT/effects.csv", "--force"), lambda d: feols(d).fixef()
    ),
    "predict": Feature(
        lambda data: fit(data).predict(data),
        regress("--predict", "FILE", "-o", "OUT/rows.parquet", "--force"),
        lambda data: feols(data).predict(data),
    ),
    "partial": Feature(lambda data: fit(data).partial("x0").rx),
    "explain": Feature(lambda data: fit(data).explain("x0").table(), explain()),
    "f_test": Feature(lambda data: fit(data).f_test("x1 + year"), regress("--drop", "x1 + year", command="compare")),
    "compare (two fits)": Feature(lambda d: fwl.compare(fit(d, SHORT), fit(d)), regress(SHORT, command="compare")),
    "omitted_bias": Feature(lambda data: fit(data).omitted_bias("x0", "x1 + x2").table(), explain("--omit", "x1 + x2")),
    "sensitivity": Feature(lambda data: fit(data).sensitivity("x0", "x1").table(), explain("--benchmark", "x1")),
    "report": Feature(report, explain("-o", "OUT/report.html", "--force", command="report")),
    "table (two fits)": Feature(lambda data: fwl.table([fit(data, SHORT), fit(data)])),
    "residualize 8 columns": Feature(
        lambda data: fwl.residualize(data, TERMS[2:], absorb="worker + year"),
        ("residualize", "--columns", "x[2-9]", "--absorb", "worker + year", "-o", "OUT/rows.parquet", "--force"),
    ),
    "residualize by year": Feature(
        lambda data: fwl.residualize(data, TERMS[2:], by="year", **BY_YEAR),
        ("residualize", "--columns", "x[2-9]", "--by", "year", *BY_YEAR_OPTIONS, "-o", "OUT/rows.parquet", "--force"),
    ),
    "rolling residuals": Feature(
        lambda data: fwl.residualize(data, ["y"], controls="x0", by="worker", window=5, time="year"),
        (
            *("residualize", "--columns", "y", "--controls", "x0", "--by", "worker", "--window", "5"),
            *("--time", "year", "-o", "OUT/rows.parquet", "--force"),
        ),
    ),
    "screen 8 signals": Feature(
        lambda data: fwl.screen(data, "y", TERMS[2:], by="year", **BY_YEAR),
        ("screen", "--y", "y", "--signals", "x[2-9]", "--by", "year", *BY_YEAR_OPTIONS),
    ),
    "fama_macbeth": Feature(
        lambda data: fwl.fama_macbeth(PLAIN.replace("worker + year", "region"), data, time="year").coef(),
        ("fama-macbeth", PLAIN.replace("worker + year", "region"), "--time", "year"),
    ),
}


def frame(rows: int, seed: int) -> pl.DataFrame:
    data, rng = WORKLOADS["two_way"].frame(rows, seed), np.random.default_rng([seed, 1])
    instruments = {name: data["x9"] + rng.normal(size=len(data)) for name in ("z", "z2")}
    return data.with_columns(region=pl.col("worker") % 50, t=pl.col("year") * 1.0, **instruments)


def measure(features: list[str], rows: int, seed: int, folder: str) -> dict[str, list[float | None]]:
    """For each feature: seconds from pandas, polars, a file and the command line, and for the peer."""
    data, path = frame(rows, seed), Path(folder, "data.parquet")
    data.write_parquet(path)
    pandas, times = data.to_pandas(), {}

    for name in features:
        feature = FEATURES[name]
        calls = {"pandas": partial(feature.call, pandas), "polars": partial(feature.call, data)}
        calls["Parquet"] = partial(feature.call, path)
        if feature.peer and installed("fereg"):
            calls["fereg"] = partial(feature.peer, pandas)
        if words := [word.replace("OUT", folder).replace("FILE", str(path)) for word in feature.command]:
            calls["command"] = partial(run, [sys.executable, "-m", "fwl", words[0], path, *words[1:]])
        for call in calls.values():  # imports and compilation are not measured
            call()
        found = in_turns(calls, repeats=30, budget=0.5)
        times[name] = [found.get(interface) for interface in INTERFACES]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", nargs="+", default=list(FEATURES), choices=list(FEATURES), metavar="NAME")
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 1_000_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        results = {rows: measure(args.features, rows, args.seed, folder) for rows in args.rows}

    def cell(name: str, column: int) -> str:
        found = [times[name][column] for times in results.values()]
        return "" if found[0] is None else " / ".join(figure(1000 * seconds) for seconds in found)

    print(f"Milliseconds at {' / '.join(f'{rows:,}' for rows in args.rows)} rows, seed {args.seed}. {machine()}.\n")
    header = ["", *INTERFACES]
    print(markdown_table(header, [[name, *(cell(name, j) for j in range(len(INTERFACES)))] for name in args.features]))
    write_json(args.json, {"machine": machine(), "seconds": results})


if __name__ == "__main__":
    main()
