"""Imputation and Sun-Abraham on 20 periods and 6 cohorts, with errors clustered by unit, against diff-diff.

python -m benchmarks.did [--units 50000 500] [--seed 0]
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from diff_diff import ImputationDiD, SunAbraham

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run

PERIODS = 20
COHORTS = (5, 7, 9, 11, 13, 15)
FORMULA = "y ~ treated | unit + time"
AGREEMENT = 1e-6
# A tool is not run again once it has taken this many seconds.
BUDGET = 2.0
# A first call on so many units loads each tool's code, and is not timed.
WARMING_UNITS = 1500


def staggered_panel(units: int, seed: int) -> pd.DataFrame:
    """A balanced panel with effects that grow over time. The never treated have 0 as their `first` period."""
    rng = np.random.default_rng(seed)
    unit, time = np.repeat(np.arange(units), PERIODS), np.tile(np.arange(1, PERIODS + 1), units)
    first = rng.choice([0, *COHORTS], units)[unit]
    treated = (first > 0) & (time >= first)
    y = rng.normal(size=units)[unit] + 0.02 * time + treated * 0.2 * (time - first + 1) + rng.normal(size=len(unit))
    return pd.DataFrame({"unit": unit, "time": time, "first": first, "treated": treated.astype(np.int64), "y": y})


def ours(data: Any, *, method: str, by_event: bool) -> float:
    """The overall effect, after working out those by event time too if asked."""
    result = fwl.did(FORMULA, data, method=method)
    if by_event:
        result.by_event(leads=0 if method == "imputation" else None)  # as many as the peer gives
    return result.to_dict()["coefficients"][0]["estimate"]


def theirs(data: pd.DataFrame, *, method: str, by_event: bool) -> float:
    """The same from diff-diff, whose Sun-Abraham always goes by event time."""
    columns = {"outcome": "y", "unit": "unit", "time": "time", "first_treat": "first"}
    if method == "sun-abraham":
        return SunAbraham().fit(data, **columns).overall_att
    return ImputationDiD().fit(data, **columns, **({"aggregate": "event_study"} if by_event else {})).overall_att


def measure(frame: pd.DataFrame, path: Path, *, method: str, by_event: bool) -> list[str]:
    """Each tool's time, and the peer's over ours on pandas."""
    job, found = {"method": method, "by_event": by_event}, {}

    def keeping(name: str, call: Callable[[], float]) -> Callable[[], None]:
        return lambda: found.update({name: call()})

    inputs = {"pandas": frame, "polars": pl.from_pandas(frame), "Parquet": path}
    calls = {name: keeping(name, partial(ours, data, **job)) for name, data in inputs.items()}
    calls["diff-diff"] = keeping("diff-diff", partial(theirs, frame, **job))
    command = [sys.executable, "-m", "fwl", "did", path, FORMULA, "--method", method, *["--show", "event"] * by_event]
    times = in_turns(calls | {"command": partial(run, command)}, repeats=3, budget=BUDGET)
    if np.ptp(list(found.values())) > AGREEMENT:
        raise SystemExit(f"The estimates of {method} differ: {found}")
    return [*map(figure, times.values()), figure(times["diff-diff"] / times["pandas"], "x")]


def main() -> None:
    """Print the seconds that each job takes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", default=[50_000, 500])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    small = staggered_panel(WARMING_UNITS, arguments.seed)
    for method in ("imputation", "sun-abraham"):
        for tool in (ours, theirs):
            tool(small, method=method, by_event=True)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for units in arguments.units:
            frame, path = staggered_panel(units, arguments.seed), Path(folder, f"{units}.parquet")
            frame.to_parquet(path)
            for method, by_event in (("imputation", False), ("imputation", True), ("sun-abraham", True)):
                name = f"{method}{' by event time' * by_event}, {len(frame):,} rows"
                rows.append([name, *measure(frame, path, method=method, by_event=by_event)])
    print(machine(["fwl", "diff-diff"]))
    print(markdown_table(["Seconds", "pandas", "polars", "Parquet", "diff-diff", "command", "Ratio"], rows))


if __name__ == "__main__":
    main()
