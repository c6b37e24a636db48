"""Time factor_model beside a numpy loop over dates, and check that the factor returns agree.

The panel is the `signals` workload: 10 styles and 60 industries, and as a second effect 40 countries, with weights and
caps. The loop solves the normal equations with the constraints added, which is faster than `lstsq`.
The tools take turns in one process, except that the command and a script of the loop each start their own. The exit
status is 1 if an answer differs.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

STYLES, COUNTRIES = [f"x{j}" for j in range(10)], 40
EFFECTS = {"one": ["industry"], "two": ["industry", "country"]}
VARIANTS = ["pandas", "polars", "shuffled", "parquet", "command"]


def panel(rows: int, seed: int) -> pl.DataFrame:
    """The workload, with a country and a cap for each stock, and the root of the cap as its weight."""
    from benchmarks.workloads import WORKLOADS

    frame = WORKLOADS["signals"].frame(rows, seed).select("date", "stock", "industry", "y", *STYLES)
    rng, stocks = np.random.default_rng(seed + 1), frame["stock"].to_numpy()
    country, cap = rng.integers(0, COUNTRIES, stocks.max() + 1), rng.lognormal(21, 1.5, stocks.max() + 1)
    return frame.with_columns(country=country[stocks], cap=cap[stocks], w=np.sqrt(cap[stocks])).rechunk()


def loop(frame: pl.DataFrame, effects: list[str]) -> np.ndarray:
    """The factor returns by date. Levels are numbered from 0, and no date's factors are collinear."""
    if not frame["date"].is_sorted():
        frame = frame.sort("date")
    styles, y, roots, cap = frame.select(STYLES).to_numpy(), *(frame[name].to_numpy() for name in ("y", "w", "cap"))
    roots, codes = np.sqrt(roots), [frame[name].to_numpy() for name in effects]
    firsts = np.cumsum([1 + len(STYLES), *(own.max() + 1 for own in codes)])
    bounds = [0, *(np.flatnonzero(np.diff(frame["date"].to_numpy())) + 1), len(frame)]
    returns = np.full((len(bounds) - 1, firsts[-1]), np.nan)
    with threadpool_limits(1, user_api="blas"):  # on matrices this small, its threads only slow it down
        for date, (start, stop) in enumerate(pairwise(bounds)):
            rows = slice(start, stop)
            design = np.zeros((stop - start, firsts[-1]))
            design[:, 0], design[:, 1 : firsts[0]] = 1.0, styles[rows]
            for own, first in zip(codes, firsts, strict=False):
                design[np.arange(stop - start), first + own[rows]] = 1.0
            shares = cap[rows] @ design / cap[rows].sum()
            design *= roots[rows, None]
            gram = design.T @ design
            # Adding a constraint's square to the normal equations picks the solution that meets it.
            for levels in map(slice, firsts, firsts[1:]):
                gram[levels, levels] += gram[0, 0] * np.outer(shares[levels], shares[levels])
            used = gram.diagonal() > 0
            returns[date, used] = np.linalg.solve(gram[used][:, used], (design.T @ (roots[rows] * y[rows]))[used])
    return returns


def calls_for(variant: str, frame: pl.DataFrame, effects: list[str], folder: Path, threads: int | None) -> dict:
    """A call of fwl and one of the loop, which each give the factor returns."""
    import fwl
    from benchmarks.measure import run

    formula, path = f"y ~ {' + '.join(STYLES)} | {' + '.join(effects)}", folder / "panel.parquet"

    def ours(data: object) -> Callable[[], np.ndarray]:
        options = {"time": "date", "weights": "w", "constrain": "cap", "threads": threads}
        return lambda: fwl.factor_model(formula, data, **options).returns().to_numpy()

    def in_process(*words: object) -> np.ndarray:
        run([sys.executable, "-m", *words, "-o", folder / "returns.parquet"])
        return pl.read_parquet(folder / "returns.parquet").drop("date", "nobs", "r2", strict=False).to_numpy()

    if variant == "command":
        options = ["--time", "date", "--weights", "w", "--constrain", "cap", "--force"]
        options += ["--threads", str(threads)] if threads else []
        return {
            "fwl": lambda: in_process("fwl", "factor-model", path, formula, *options),
            "loop": lambda: in_process("benchmarks.factors", "--loop", path, *effects),
        }
    if variant == "parquet":
        return {"fwl": ours(path), "loop": lambda: loop(pl.read_parquet(path), effects)}
    given = frame.sample(fraction=1.0, shuffle=True, seed=0) if variant == "shuffled" else frame
    return {"fwl": ours(given if variant == "polars" else given.to_pandas()), "loop": lambda: loop(given, effects)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variants", nargs="+", default=VARIANTS, choices=VARIANTS)
    parser.add_argument("--effects", nargs="+", default=list(EFFECTS), choices=list(EFFECTS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--loop", nargs="+", metavar="WORD", help="only run the loop on a file and some effects")
    parser.add_argument("-o", "--output", help="where --loop writes the returns")
    args = parser.parse_args()
    if args.loop:
        pl.DataFrame(loop(pl.read_parquet(args.loop[0]), args.loop[1:])).write_parquet(args.output)
        return 0
    from benchmarks.measure import figure, in_turns, machine, markdown_table

    frame, lines, agree = panel(args.rows, args.seed), [], True
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(Path(folder) / "panel.parquet")
        for count in args.effects:
            for variant in args.variants:
                calls = calls_for(variant, frame, EFFECTS[count], Path(folder), args.threads)
                agree &= np.allclose(calls["fwl"](), calls["loop"](), rtol=0, atol=1e-9, equal_nan=True)
                ours, theirs = in_turns(calls, args.repeats, budget=3).values()
                lines.append([count, variant, figure(ours), figure(theirs), figure(theirs / ours, "x")])
    print(f"{args.rows:,} rows, seed {args.seed}, best of {args.repeats}. {machine(['fwl', 'numpy', 'polars'])}.\n")
    print(markdown_table(["effects", "data", "fwl, s", "numpy loop, s", "speed-up"], lines))
    if not agree:
        print("\nThe loop's answer differs from fwl's.")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
