"""Time rolling betas and residuals beside polars-ds, and check that the answers agree.

The panel is the `signals` workload, with a regression for each stock and date. The tools take turns in one process.
polars-ds gives coefficients and fitted values; fwl's betas come with standard errors, R² and residual volatility too.
The exit status is 1 if an answer differs.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import polars_ds

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, run, write_json
from benchmarks.workloads import WORKLOADS

MOST_FACTORS = 10


@dataclass(frozen=True, kw_only=True)
class Case:
    """One job, and how its data arrives."""

    route: str = "polars"  # or pandas, parquet or command
    order: str = "date"  # or stock or shuffled
    window: int = 60
    factors: int = 3
    residuals: bool = False

    @property
    def terms(self) -> list[str]:
        return [f"x{j}" for j in range(self.factors)]


CASES = {
    "polars": Case(),
    "pandas": Case(route="pandas"),
    "parquet": Case(route="parquet"),
    "command": Case(route="command"),
    "by stock": Case(order="stock"),
    "shuffled": Case(order="shuffled"),
    "window 252": Case(window=252),
    "ten factors": Case(window=252, factors=MOST_FACTORS),
    "residuals": Case(residuals=True),
}

# A whole program, to set beside the command: read, fit, and write the input with the coefficients.
PEER_PROGRAM = """
import sys, polars as pl, polars_ds
source, target, window, *terms = sys.argv[1:]
fit = polars_ds.rolling_lin_reg(*terms, target="y", window_size=int(window), add_bias=True).over("stock")
slopes = fit.struct.field("coeffs").list.to_struct(fields=[f"beta_{term}" for term in [*terms, "Intercept"]])
pl.read_parquet(source).with_columns(slopes.alias("slopes")).unnest("slopes").write_parquet(target)
"""


def peer(frame: pl.DataFrame, case: Case) -> pl.Series:
    """The first factor's slope, or the residual. polars-ds is asked to sort only the rows that need it."""
    rolling = polars_ds.rolling_lin_reg(*case.terms, target="y", window_size=case.window, add_bias=True)
    fit = rolling.over("stock", order_by="date" if case.order == "shuffled" else None)
    fitted = frame.select(fit.alias("fit")).unnest("fit")
    return frame["y"] - fitted["pred"] if case.residuals else fitted["coeffs"].list.first()


def ours(data: object, case: Case, threads: int | None) -> object:
    """The first factor's slope, or the residual."""
    options = {"by": "stock", "time": "date", "window": case.window, "threads": threads}
    if case.residuals:
        return fwl.residualize(data, "y", controls=case.terms, **options)["y"]
    return fwl.betas(f"y ~ {' + '.join(case.terms)}", data, **options)["x0"]


def calls_for(frame: pl.DataFrame, case: Case, folder: Path, threads: int | None) -> dict[str, Callable[[], object]]:
    """fwl's call and the peer's. Each gives a column, or the file that holds it."""
    frame = frame.select("date", "stock", "y", *case.terms)
    if case.order == "stock":
        frame = frame.sort("stock", "date")
    elif case.order == "shuffled":
        frame = frame.sample(fraction=1.0, shuffle=True, seed=0)
    if case.route == "polars":
        return {"fwl": lambda: ours(frame, case, threads), "peer": lambda: peer(frame, case)}
    if case.route == "pandas":
        held = frame.to_pandas()
        return {"fwl": lambda: ours(held, case, threads), "peer": lambda: peer(pl.from_pandas(held), case)}
    source = folder / "panel.parquet"
    frame.write_parquet(source)
    if case.route == "parquet":
        return {"fwl": lambda: ours(source, case, threads), "peer": lambda: peer(pl.read_parquet(source), case)}

    def our_command() -> Path:
        target, formula = folder / "ours.parquet", f"y ~ {' + '.join(case.terms)}"
        options = ["--by", "stock", "--time", "date", "--window", case.window, "-o", target, "--force"]
        run(
            [
                sys.executable,
                "-m",
                "fwl",
                "betas",
                source,
                formula,
                *options,
                *(["--threads", threads] if threads else []),
            ]
        )
        return target

    def peer_program() -> Path:
        target = folder / "theirs.parquet"
        run([sys.executable, "-c", PEER_PROGRAM, source, target, case.window, *case.terms])
        return target

    return {"fwl": our_command, "peer": peer_program}


def answer(call: Callable[[], object]) -> np.ndarray:
    result = call()
    return np.asarray(pl.read_parquet(result)["beta_x0"] if isinstance(result, Path) else result, float)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES, metavar="CASE")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, help="for fwl; polars reads POLARS_MAX_THREADS")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    frame = WORKLOADS["signals"].frame(args.rows, args.seed)
    lines, results = [], {}
    with tempfile.TemporaryDirectory() as folder:
        for name in args.cases:
            calls = calls_for(frame, CASES[name], Path(folder), args.threads)
            agree = np.allclose(*map(answer, calls.values()), rtol=1e-6, atol=1e-7, equal_nan=True)
            times = in_turns(calls, args.repeats, budget=3)
            results[name] = {"seconds": times, "agree": bool(agree)}
            lines.append([name, figure(times["fwl"]), figure(times["peer"]), figure(times["peer"] / times["fwl"], "x")])
    setting = machine(["fwl", "polars", "polars-ds"])
    print(f"{len(frame):,} rows, seed {args.seed}, best of {args.repeats}. {setting}.\n")
    print(markdown_table(["", "fwl, s", "polars-ds, s", "speed-up"], lines))
    differing = [name for name, result in results.items() if not result["agree"]]
    if differing:
        print(f"\npolars-ds's answer differs from fwl's: {', '.join(differing)}.")
    write_json(args.json, {"machine": setting, "results": results})
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
