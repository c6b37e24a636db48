"""Two jobs of `residualize`, timed by each way in which data arrives. `benchmarks.signals --routes` runs them."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run, write_json
from benchmarks.signal_peers import PROGRAMS, SIGNALS, STYLES

ROUTES = ["polars", "pandas", "parquet", "command"]
# Of the signals. With all of them the peer would take minutes.
RANKED = 10


class Job(NamedTuple):
    """What is residualized on the styles by date, and how."""

    columns: list[str]
    options: dict[str, str]
    peer: str


JOBS = {
    "rank, neutralise": Job(SIGNALS[:RANKED], {"absorb": "industry", "transform": "rank"}, "polars and numpy"),
    "one column": Job(["y"], {}, "polars-ds"),
}


def calls_for(frame: pl.DataFrame, name: str, route: str, folder: Path) -> dict[str, Callable[[], object]]:
    """fwl's call and the peer's. Each gives a frame, or the file that holds it."""
    job, peer = JOBS[name], PROGRAMS[name]
    options = {"controls": " + ".join(STYLES), "by": "date"} | job.options
    frame = frame.select("date", "stock", "industry", *STYLES, *job.columns)

    def ours(data: object) -> object:
        return fwl.residualize(data, job.columns, **options)

    if route == "polars":
        return {"fwl": lambda: ours(frame), "peer": lambda: peer(frame)}
    if route == "pandas":
        held = frame.to_pandas()
        return {"fwl": lambda: ours(held), "peer": lambda: peer(pl.from_pandas(held))}
    source, target = folder / f"{len(job.columns)}.parquet", folder / "out.parquet"
    if not source.exists():
        frame.write_parquet(source)
    if route == "parquet":
        return {"fwl": lambda: ours(source), "peer": lambda: peer(pl.read_parquet(source))}

    def program(*words: object) -> Path:
        run([sys.executable, "-m", *words, target])
        return target

    flags = [f"--{option}={text}" for option, text in (options | {"columns": ",".join(job.columns)}).items()]
    return {
        "fwl": lambda: program("fwl", "residualize", source, *flags, "--force", "-o"),
        "peer": lambda: program("benchmarks.signal_peers", name, source),
    }


def time_routes(frame: pl.DataFrame, routes: Sequence[str], *, repeats: int, json: Path | None) -> int:
    """Print the times. It gives 1 if an answer differs."""
    lines, results = [], {}
    with tempfile.TemporaryDirectory() as folder:
        for (name, job), route in product(JOBS.items(), routes):
            calls = calls_for(frame, name, route, Path(folder))
            agree = np.allclose(*(_column(call(), job.columns[-1]) for call in calls.values()), rtol=0, atol=1e-9)
            times = in_turns(calls, repeats, budget=3)
            results[f"{name}, {route}"] = {"seconds": times, "agree": bool(agree)}
            speed_up = figure(times["peer"] / times["fwl"], "x")
            lines.append([f"{name}, {route}", figure(times["fwl"]), job.peer, figure(times["peer"]), speed_up])
    setting = machine(["fwl", "polars", "polars-ds"])
    print(f"{len(frame):,} rows, {RANKED} signals ranked, best of up to {repeats}. {setting}.\n")
    print(markdown_table(["", "fwl, s", "peer", "peer, s", "speed-up"], lines))
    differing = [name for name, result in results.items() if not result["agree"]]
    if differing:
        print(f"\nThe peer's answer differs from fwl's: {'; '.join(differing)}.")
    write_json(json, {"machine": setting, "results": results})
    return int(bool(differing))


def _column(result: object, name: str) -> np.ndarray:
    if isinstance(result, Path):
        return pl.read_parquet(result, columns=[f"{name}_resid"]).to_series().to_numpy()
    return np.array(result[name])
