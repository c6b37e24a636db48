"""Time residualize, screen and fama_macbeth beside the loops that they replace, and check that the answers agree.

The panel is the `signals` workload: 100 signals, 10 styles and 60 industries, projected date by date. Each tool runs in
its own process, from a frame in memory. Memory is the resident peak during one call, less the result's own size.
The exit status is 1 if an answer differs.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import fwl
from benchmarks.measure import best_time, figure, in_new_process, machine, markdown_table, peak_memory, write_json
from benchmarks.workloads import WORKLOADS

STYLES, SIGNALS = [f"x{j}" for j in range(10)], [f"x{j}" for j in range(10, 110)]
MODEL = {"controls": STYLES, "absorb": "industry"}
VARIANTS = ["complete", "gaps", "polars", "polars gaps", "weights", "by stock", "shuffled"]


def panel(rows: int, seed: int, variant: str) -> pl.DataFrame:
    """The workload. With gaps, 5% of each signal is missing at random."""
    frame, rng = WORKLOADS["signals"].frame(rows, seed), np.random.default_rng(seed + 1)
    if "gaps" in variant:
        frame = frame.with_columns(frame[name].set(pl.Series(rng.random(len(frame)) < 0.05), None) for name in SIGNALS)
    if variant == "by stock":
        frame = frame.sort("stock", "date")
    return frame.sample(fraction=1.0, shuffle=True, seed=seed) if variant == "shuffled" else frame.rechunk()


def loop_residualize(frame: pl.DataFrame) -> np.ndarray:
    """For each date, the normal equations of all the signals at once. It assumes sorted rows and no gaps."""
    out, start = np.empty((len(frame), len(SIGNALS))), 0
    for size in frame["date"].rle().struct.field("len"):
        rows = frame.slice(start, size)
        industries = rows["industry"].to_numpy()
        design = np.column_stack([rows.select(STYLES).to_numpy(), industries[:, None] == np.unique(industries)])
        signals = rows.select(SIGNALS).to_numpy()
        np.subtract(signals, design @ np.linalg.solve(design.T @ design, design.T @ signals), out=out[start:][:size])
        start += size
    return out


def loop_screen(frame: pl.DataFrame) -> list[float]:
    """A fereg fit per signal. Its style slopes are pooled over dates: less work, and so not quite the same estimate."""
    import fereg

    formulas = (f"y ~ {name} + {' + '.join(STYLES)} | date^industry" for name in SIGNALS)
    return [fereg.feols(formula, frame, vcov={"CRV1": "date"}).se() for formula in formulas]


def linearmodels_fama_macbeth(frame: pl.DataFrame) -> Callable[[], np.ndarray]:
    """With a dummy per industry, made before the clock starts."""
    import pandas as pd
    from linearmodels import FamaMacBeth

    indexed = (
        frame.select("stock", "date", "industry", "y", SIGNALS[0], *STYLES).to_pandas().set_index(["stock", "date"])
    )
    regressors = indexed[[SIGNALS[0], *STYLES]].join(pd.get_dummies(indexed.industry, prefix="in", dtype=float))
    return lambda: FamaMacBeth(indexed.y, regressors).fit().params.to_numpy()[:1]


def measure(job: str, tool: str, variant: str, rows: int, seed: int, repeats: int) -> dict:
    """Seconds, megabytes and a few numbers of the answer."""
    warnings.simplefilter("ignore")
    frame = panel(rows, seed, variant)
    model = MODEL | ({"weights": "w"} if variant == "weights" else {})
    if tool == "fwl":
        frame = frame if "polars" in variant else frame.to_pandas()
        call = {
            "residualize": lambda: fwl.residualize(frame, SIGNALS, by="date", **model),
            "screen": lambda: fwl.screen(frame, "y", SIGNALS, by="date", **model),
            "fama_macbeth": lambda: fwl.fama_macbeth(
                f"y ~ {SIGNALS[0]} | industry", frame, time="date", controls=STYLES, weights=model.get("weights")
            ).coef(),
        }[job]
    elif job == "fama_macbeth":
        call = linearmodels_fama_macbeth(frame)
    else:
        call = lambda: {"residualize": loop_residualize, "screen": loop_screen}[job](frame)  # noqa: E731
    if tool == "peer" and job != "screen":
        threadpool_limits(1, user_api="blas")  # on matrices this small, BLAS's threads only slow the peers down
    result = call()
    answer = [] if job == "screen" else np.asarray(result[:: max(1, len(result) // 50)]).ravel().tolist()
    del result
    output = 8e-6 * len(frame) * len(SIGNALS) * (job == "residualize")
    peak = peak_memory(call) if tool == "fwl" else None
    return {"seconds": best_time(call, repeats, 10), "megabytes": peak and peak - output, "answer": answer}


def main() -> int:
    peers = {"residualize": "polars and numpy", "screen": "fereg loop", "fama_macbeth": "linearmodels"}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", default=list(peers), choices=list(peers))
    parser.add_argument("--variants", nargs="+", default=VARIANTS[:2], choices=VARIANTS)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()
    from benchmarks.signals import measure  # under a name that the new process can import

    lines, results, agree = [], {}, True
    for job in args.jobs:
        for variant in args.variants:
            size = (variant, args.rows, args.seed, args.repeats)
            ours = results[f"{job}, {variant}, fwl"] = in_new_process(measure, job, "fwl", *size)
            beside = ["", "", ""]
            if variant == "complete" and not args.no_peers:
                theirs = results[f"{job}, {variant}, peer"] = in_new_process(measure, job, "peer", *size)
                agree &= np.allclose(ours["answer"], theirs["answer"], rtol=1e-8, atol=1e-10)
                beside = [peers[job], figure(theirs["seconds"]), figure(theirs["seconds"] / ours["seconds"], "x")]
            lines.append([f"{job}, {variant}", figure(ours["seconds"]), figure(ours["megabytes"]), *beside])
    setting = machine(["fwl"] if args.no_peers else ["fwl", "polars", "fereg", "linearmodels"])
    print(f"{args.rows:,} rows, seed {args.seed}, best of {args.repeats}. {setting}.\n")
    print(markdown_table(["", "fwl, s", "extra MB", "peer", "peer, s", "speed-up"], lines))
    if not agree:
        print("\nA peer's answer differs from fwl's.")
    write_json(args.json, {"machine": setting, "results": results})
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
