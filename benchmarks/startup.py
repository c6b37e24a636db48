"""Time what a user waits for on small data: the import, the help, a whole command, and the first fits after installing.

A peer has no command, so its whole run is a script that reads the same CSV, fits and prints the coefficients.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.measure import best_time, figure, machine, markdown_table, run, seconds, write_json
from benchmarks.peers import PEERS, Job, installed
from benchmarks.workloads import WORKLOADS

JOB = Job("two_way", rows=1000)
PYTHON_SCRIPT = """
import sys, pandas, {peer}
print({peer}.feols(sys.argv[1], pandas.read_csv(sys.argv[2]), vcov={{"CRV1": sys.argv[3]}}).tidy())
"""
R_SCRIPT = "a <- commandArgs(TRUE); print(fixest::feols(as.formula(a[1]), read.csv(a[2]), cluster = a[3]))"


# They differ in width, count of effects, weights, slopes, instruments and covariance.
FIRST_MODELS = [
    ("y ~ x0 | worker", {}),
    ("y ~ x0 + x1 + x2 | worker + year", {"cluster": "worker"}),
    ("y ~ x0 + x1 + x2 | worker + year", {"cluster": "worker", "weights": "w"}),
    ("y ~ x0 + x1 + x2 + x3 + x4 + x5 | worker + year", {"vcov": "hc1"}),
    ("y ~ x0 + x1 | worker + firm + year", {"cluster": "firm"}),
    ("y ~ x0 + C(year) | worker", {"cluster": ["worker", "year"]}),
    ("y ~ x0 | worker[x1] + year", {"cluster": "worker"}),
    ("y ~ x0 + [x1 ~ x2 + x3] | worker + year", {"cluster": "worker"}),
    ("y ~ x0 + x1 | worker + firm", {"vcov": "hc3"}),
]


def first_fits() -> None:
    """Fit each of the first models once."""
    import fwl

    data = WORKLOADS["mixed"].frame(5000, seed=0).to_pandas()
    for formula, options in FIRST_MODELS:
        fwl.regress(formula, data, **options).se()


def compiling() -> float:
    """The seconds that the first models take beyond their time once compiled."""
    command = [sys.executable, "-c", "from benchmarks.startup import first_fits; first_fits()"]
    with tempfile.TemporaryDirectory() as empty:
        first, second = (seconds(lambda: run(command, NUMBA_CACHE_DIR=empty)) for _ in range(2))
    return first - second


def commands(tool: str, csv: Path) -> dict[str, list[object]]:
    workload = WORKLOADS[JOB.workload]
    model = [workload.formula, csv, workload.cluster]
    if tool == "fixest":
        return {"import": ["Rscript", "-e", "library(fixest)"], "whole command": ["Rscript", "-e", R_SCRIPT, *model]}
    importing = {"import": [sys.executable, "-c", f"import {tool}"]}
    if tool != "fwl":
        return importing | {"whole command": [sys.executable, "-c", PYTHON_SCRIPT.format(peer=tool), *model]}
    fwl = shutil.which("fwl", path=sysconfig.get_path("scripts"))
    return importing | {
        "--help": [fwl, "--help"],
        "whole command": [fwl, "regress", csv, workload.formula, "--cluster", workload.cluster],
        "whole command, nothing absorbed": [fwl, "regress", csv, workload.formula.partition("|")[0]],
    }


def time_tool(tool: str, csv: Path, repeats: int) -> dict[str, float]:
    times = {}
    for task, command in commands(tool, csv).items():
        run(command)  # fills the caches
        times[task] = best_time(lambda command=command: run(command), repeats)
        if tool == "fwl" and task.startswith("whole"):
            with tempfile.TemporaryDirectory() as empty:
                times[f"{task}, first ever"] = seconds(lambda command=command: run(command, NUMBA_CACHE_DIR=empty))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS, help="those not installed are left out")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    tools = ["fwl", *filter(installed, args.peers)]
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder, "small.csv")
        JOB.frame().write_csv(csv)
        times = {tool: time_tool(tool, csv, args.repeats) for tool in tools}
    times["fwl"][f"compiling for {len(FIRST_MODELS)} different models"] = compiling()

    def cell(tool: str, task: str) -> str:
        return figure(1000 * times[tool][task] if task in times[tool] else None)

    setting = machine(tool for tool in tools if tool != "fixest")
    rows = ([task, *(cell(tool, task) for tool in tools)] for task in times["fwl"])
    print(f"Best of {args.repeats}. {setting}.\n\n{markdown_table(['Milliseconds', *tools], rows)}")
    write_json(args.json, {"machine": setting, "seconds": times})


if __name__ == "__main__":
    main()
