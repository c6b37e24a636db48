"""Timing, memory and tables, shared by the benchmarks."""

from __future__ import annotations

import ctypes
import gc
import json
import math
import os
import pickle
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


class Failed(Exception):
    """A measured process crashed or ran out of time."""


def seconds(call: Callable[[], object]) -> float:
    """The wall time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_time(call: Callable[[], object], repeats: int = 5, budget: float = math.inf) -> float:
    """The least time of `repeats` calls, or of fewer once they have taken `budget` seconds."""
    times = [seconds(call)]
    while len(times) < repeats and sum(times) < budget:
        times.append(seconds(call))
    return min(times)


def in_turns(calls: dict[str, Callable[[], object]], repeats: int, budget: float = math.inf) -> dict[str, float]:
    """The least time of each call, when they take turns in this process.

    There are `repeats` rounds, and more until the slowest call has run for a second in all. A call sits out once it
    has taken `budget` seconds.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    rounds = 0
    while rounds < repeats or max(map(sum, times.values()), default=math.inf) < min(1, budget):
        for name, call in calls.items():
            if sum(times[name]) < budget:
                times[name].append(seconds(call))
        rounds += 1
    return {name: min(taken) for name, taken in times.items()}


def _resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def peak_memory(call: Callable[[], object]) -> float | None:
    """Run `call`; give the peak of resident memory above what was held before, in MB. None except on Linux."""
    if platform.libc_ver()[0] != "glibc":
        call()
        return None
    # Freed pages go back to the system first, or the call could reuse them unseen.
    gc.collect()
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident_megabytes("VmRSS")
    call()
    return _resident_megabytes("VmHWM") - before


def run(command: Sequence[object], timeout: float | None = None, **environment: str) -> str:
    """Run a command from the project's root and give its output, or raise `Failed`."""
    try:
        done = subprocess.run(
            [str(word) for word in command],
            capture_output=True,
            text=True,
            timeout=timeout,
            cwd=ROOT,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,  # an installed package has bytecode
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"not done in {timeout:.0f} s") from None
    if done.returncode:
        raise Failed(f"exit status {done.returncode}: ...{' '.join(done.stderr.split())[-200:]}")
    return done.stdout


def in_new_process(function: Callable[..., Any], *arguments: object, timeout: float | None = None) -> Any:
    """Call a function of an importable module in a process that can be stopped, or raise `Failed`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call.pickle")
        path.write_bytes(pickle.dumps((function, arguments)))
        run([sys.executable, "-m", __name__, path], timeout)
        return pickle.loads(path.read_bytes())


def geometric_mean(values: Iterable[float | None]) -> float | None:
    """Of the values that were measured."""
    measured = [value for value in values if value is not None]
    return statistics.geometric_mean(measured) if measured else None


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits, or a dash for what was not measured."""
    if value is None:
        return "-"
    return (f"{value:,.0f}" if value >= 100 else f"{value:#.3g}") + unit


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table that also reads well as plain text: names on the left, figures on the right."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])] for name, *figures in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def machine(packages: Iterable[str] = ("fwl",)) -> str:
    """The processor, the cores in use and the versions of `packages`."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = [f"Python {platform.python_version()}", *(f"{name} {metadata.version(name)}" for name in packages)]
    return f"{names[0] if names else platform.machine()}, {cores} cores; {', '.join(versions)}"


def write_json(path: Path | None, results: object) -> None:
    """Save results, if a path was asked for."""
    if path:
        path.write_text(json.dumps(results, indent=1, default=str) + "\n")


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    target, target_arguments = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(target(*target_arguments)))
