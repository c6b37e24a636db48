"""Time `variance_components` against hdfe-stream, or with --bias simulate how far its estimates are from the truth."""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run
from benchmarks.workloads import WORKLOADS

FORMULA, DRAWS = "y ~ x0 | worker + firm + year", 200
YEARS = 6  # in the simulation
COMPONENTS = ["var(worker)", "var(firm)", "cov(worker, firm)"]
# What the simulation compares: the column of the table, and the arguments.
ESTIMATES: dict[str, tuple[str, dict[str, Any]]] = {
    "plug-in": ("plug_in", {"leave_out": "row"}),
    "row": ("corrected", {"leave_out": "row"}),
    "match, independent stayers": ("corrected", {"stayers": "independent"}),
    "match": ("corrected", {}),
}
# The standard deviation of what a match's errors share, and the correlation of the rest from one year to the next.
ERRORS = {"independent": (0.0, 0.0), "a match effect": (0.3, 0.0), "AR(1) of 0.5": (0.0, 0.5)}


def with_fwl(data: Any, draws: int | None = DRAWS) -> pd.DataFrame:
    return fwl.regress(FORMULA, data, connected="leave-out").variance_components(draws=draws).table()


def with_peer(data: Any, folder: str) -> list[float]:
    from hdfe_stream import leave_out_kss

    with warnings.catch_warnings(action="ignore"):
        found = leave_out_kss(FORMULA, data, folder, n_draws=DRAWS, centering="weighted", verbose=False).leave_out
    return [found["var(alpha)"], found["var(psi)"], found["cov(psi, alpha)"]]


def timings(rows: int, peer: bool) -> str:
    """Each time includes finding the leave-out set and the fit."""
    data = WORKLOADS["mobility"].frame(rows, 0).select("y", "x0", "worker", "firm", "year")
    frame, theirs = data.to_pandas(), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pay.parquet")
        data.write_parquet(path)
        command = [sys.executable, "-m", "fwl", "variance-components", path, FORMULA, "--draws", DRAWS]
        calls = {
            "polars": lambda: with_fwl(data),
            "pandas": lambda: with_fwl(frame),
            "Parquet": lambda: with_fwl(path),
            "the command": lambda: run(command),
            "polars, exact": lambda: with_fwl(data, draws=None),
        }
        if peer:
            with_peer(WORKLOADS["mobility"].frame(20_000, 0), folder)  # loads its kernels
            calls["hdfe-stream"] = lambda: theirs.append(with_peer(data, folder))
        ours = with_fwl(data)
        times = in_turns(calls, repeats=2, budget=8)
    if peer:
        np.testing.assert_allclose(ours.corrected, theirs[0], atol=0.005 * ours.corrected.max())
    lines = [
        [name, figure(time), figure(times["hdfe-stream"] / time if peer else None, "x")] for name, time in times.items()
    ]
    return markdown_table(["through", "seconds", "faster"], lines)


def panel(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """The leave-out set of a panel with firms of skewed size, in which about four in ten workers move."""
    workers, firms = rows // YEARS, rows // 60
    sizes = rng.pareto(2, firms) + 1
    offers = rng.choice(firms, (workers, YEARS), p=sizes / sizes.sum())
    last_move = np.maximum.accumulate(np.arange(YEARS) * (rng.random((workers, YEARS)) < 0.1), axis=1)
    worker, year = np.divmod(np.arange(workers * YEARS), YEARS)
    data = pd.DataFrame({"worker": worker, "year": year, "firm": np.take_along_axis(offers, last_move, 1).ravel()})
    data["x0"], data["y"] = rng.normal(size=(2, len(data)))
    return data[fwl.regress(FORMULA, data, connected="leave-out").resid().notna()]


def simulated_bias(rows: int, pairs: int) -> str:
    """One panel and its effects, under new errors whose size falls with that of the firm."""
    rng = np.random.default_rng(0)
    data = panel(rows, rng)
    firm = 0.3 * rng.normal(size=data.firm.max() + 1)[data.firm]
    first_firm = pd.Series(firm).groupby(data.worker.to_numpy()).transform("first").to_numpy()
    worker = 0.5 * first_firm + 0.4 * rng.normal(size=data.worker.max() + 1)[data.worker]
    truth = np.cov(worker, firm, ddof=0)[[0, 1, 0], [0, 1, 1]]
    mean = worker + firm + 0.2 * data.x0 + 0.05 * data.year
    sizes = 0.2 + 2 / np.sqrt(data.groupby("firm").y.transform("size").to_numpy())
    match = data.groupby(["worker", "firm"]).ngroup().to_numpy()
    place = data.groupby(["worker", "firm"]).cumcount().to_numpy()
    order = np.argsort(match, kind="stable")

    def noise(shared: float, serial: float) -> np.ndarray:
        own = rng.normal(size=len(data))
        for step in range(1, place.max() + 1):
            later = np.flatnonzero(place[order] == step)
            own[order[later]] = serial * own[order[later - 1]] + np.sqrt(1 - serial**2) * own[order[later]]
        return sizes * own + shared * rng.normal(size=match.max() + 1)[match]

    def estimates(errors: np.ndarray) -> list[np.ndarray]:
        fit = fwl.regress(FORMULA, data.assign(y=mean + errors), connected="leave-out")
        return [fit.variance_components(**options).table()[column] for column, options in ESTIMATES.values()]

    lines = [["truth", "", *(f"{value:.4f}" for value in truth)]]
    for kind, shape in ERRORS.items():
        # Errors come in pairs of opposite sign, which cancels what is linear in them and so has no bias.
        draws = (noise(*shape) for _ in range(pairs))
        misses = np.array([np.add(estimates(errors), estimates(-errors)) / 2 - truth for errors in draws])
        for name, biases, spreads in zip(ESTIMATES, misses.mean(axis=0), misses.std(axis=0, ddof=1), strict=True):
            cells = (f"{bias:+.4f} ({spread / pairs**0.5:.4f})" for bias, spread in zip(biases, spreads, strict=True))
            lines.append([kind, name, *cells])
    return markdown_table(["errors", "estimate", *COMPONENTS], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="default: a million, or 12,000 with --bias")
    parser.add_argument("--bias", action="store_true")
    parser.add_argument("--pairs", type=int, default=60, help="of simulated errors")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    if options.bias:
        print(simulated_bias(options.rows or 12_000, options.pairs))
    else:
        print(machine(), timings(options.rows or 1_000_000, peer=not options.no_peer), sep="\n")


if __name__ == "__main__":
    main()
