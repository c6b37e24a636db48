"""Time the implied weights and the influence of 50 groups beside the fit, by every route.

In Python each analysis starts from a finished fit and ends with its figures. A command includes starting, reading and
fitting, and is set beside `fwl regress`. `nested` groups hold whole levels of the largest effect; `crossed` groups take
rows at random, and so cut across every effect.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run, seconds
from benchmarks.workloads import REGRESSIONS

GROUPS = 50


def panel(name: str, rows: int) -> pl.DataFrame:
    """A workload with two groupings, whose first term is a staggered treatment."""
    workload, rng = REGRESSIONS[name], np.random.default_rng(0)
    data = workload.frame(rows, 0)
    unit, time = (data[effect].rank("dense").to_numpy() for effect in (workload.absorb[0], workload.absorb[-1]))
    first_treated = rng.integers(1, time.max() * 5 // 4, unit.max() + 1)
    return data.with_columns(
        x0=(time > first_treated[unit]).astype(float), nested=unit % GROUPS, crossed=rng.integers(0, GROUPS, len(data))
    )


def in_python(name: str, data: Any) -> dict[str, Callable[[], object]]:
    workload = REGRESSIONS[name]

    def regress() -> fwl.Fit:
        return fwl.regress(workload.formula, data, cluster=workload.cluster)

    def weights() -> object:
        found = fit.implied_weights("x0")
        return found.rows, found.effective, found.negative

    fit = regress()
    return {
        "fit": regress,
        "weights": weights,
        "nested": lambda: fit.influence("x0", "nested").table(),
        "crossed": lambda: fit.influence("x0", "crossed").table(),
        "rows": lambda: fit.influence("x0").table(),
    }


def by_command(name: str, path: Path) -> dict[str, float]:
    workload = REGRESSIONS[name]

    def timed(command: str, *options: str) -> float:
        words = [sys.executable, "-m", "fwl", command, path, workload.formula, "--cluster", workload.cluster, *options]
        return seconds(lambda: run(words))

    return {
        "fit": timed("regress"),
        "weights": timed("weights", "--term", "x0"),
        "nested": timed("influence", "--term", "x0", "--by", "nested"),
        "crossed": timed("influence", "--term", "x0", "--by", "crossed"),
        "rows": timed("influence", "--term", "x0"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choices = [name for name, workload in REGRESSIONS.items() if workload.absorb]
    parser.add_argument("--workload", default="two_way", choices=choices)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    data = panel(args.workload, args.rows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.parquet")
        data.write_parquet(path)
        routes = {"pandas": data.to_pandas(), "polars": data, "Parquet": path}
        times = {
            route: in_turns(in_python(args.workload, one), args.repeats, budget=3) for route, one in routes.items()
        }
        times["command"] = by_command(args.workload, path)
    header = ["", "fit", "weights", "nested groups", "crossed groups", "rows"]
    rows = [
        [route, figure(fit, " s"), *(figure(one / fit, "x") for one in others)]
        for route, (fit, *others) in ((route, found.values()) for route, found in times.items())
    ]
    print(f"{args.workload}, {len(data):,} rows, as multiples of the fit. {machine()}.\n")
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
