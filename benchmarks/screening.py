"""Time `screen` beside polars and numpy for the same columns, and check that the answers agree.

The panel is the `signals` workload: 10 styles and 60 industries, projected date by date. Both tools find each signal's
pooled slope, Fama-MacBeth slope, IC and rank IC. The peer takes no standard errors. With gaps it must solve once for
each signal and date, so that case has 10 signals in place of 100. The exit status is 1 if an answer differs.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table
from benchmarks.signal_peers import SIGNALS, STYLES, by_date, design_of, with_single_blas
from benchmarks.signals import panel

COLUMNS = ["estimate", "fm_estimate", "ic", "rank_ic"]
CASES = {"complete": SIGNALS, "gaps": SIGNALS[:10]}


def products(frame: pl.DataFrame, signals: list[str]) -> np.ndarray:
    """The sums xx, xy and yy of residuals: by product, by values or ranks, by date and by signal."""
    names = [*signals, "y"]
    ranked = frame.with_columns(pl.col(names).rank().over("date").name.suffix("_rank"))
    found = []
    for rows in by_date(ranked):
        design = design_of(rows)
        values = rows.select(*names, *(f"{name}_rank" for name in names)).to_numpy()
        left = values - design @ np.linalg.solve(design.T @ design, design.T @ values)
        left = left.reshape(len(rows), 2, len(names))
        squares, cross = np.einsum("ikj,ikj->kj", left, left), np.einsum("ikj,ik->kj", left, left[:, :, -1])
        found.append(np.broadcast_arrays(squares[:, :-1], cross[:, :-1], squares[:, -1:]))
    return np.transpose(found, (1, 2, 0, 3))


def peer(frame: pl.DataFrame, signals: list[str]) -> np.ndarray:
    """`COLUMNS`, by signal."""
    if frame[signals[0]].has_nulls():
        shared = ["date", "industry", "y", *STYLES]
        xx, xy, yy = np.concatenate([products(frame.select(*shared, s).drop_nulls(), [s]) for s in signals], axis=3)
    else:
        xx, xy, yy = products(frame, signals)
    ic, rank_ic = (xy / np.sqrt(xx * yy)).mean(axis=1)
    return np.column_stack([xy[0].sum(axis=0) / xx[0].sum(axis=0), (xy[0] / xx[0]).mean(axis=0), ic, rank_ic])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, help="fwl's; set POLARS_MAX_THREADS to match")
    args = parser.parse_args()

    lines, agree = [], True
    for case in args.cases:
        frame, signals = panel(args.rows, args.seed, case), CASES[case]
        model = {"controls": STYLES, "absorb": "industry", "by": "date", "threads": args.threads}
        screen = partial(fwl.screen, frame, "y", signals, **model)
        calls = {
            "fwl": screen,
            "no rank IC": partial(screen, rank_ic=False),
            "peer": with_single_blas(partial(peer, frame, signals)),
        }
        agree &= np.allclose(screen()[COLUMNS], calls["peer"](), rtol=1e-8, atol=1e-10)
        seconds = in_turns(calls, args.repeats, budget=8)
        speed_up = figure(seconds["peer"] / seconds["fwl"], "x")
        lines.append([f"{len(signals)} signals, {case}", *(figure(seconds[tool]) for tool in calls), speed_up])
    print(f"{args.rows:,} rows, seed {args.seed}, best of {args.repeats}. {machine(['fwl', 'polars'])}.\n")
    print(markdown_table(["", "fwl, s", "`rank_ic=False`, s", "polars and numpy, s", "speed-up"], lines))
    if not agree:
        print("\nThe peer's answer differs from fwl's.")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
