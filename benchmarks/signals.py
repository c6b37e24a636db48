"""Time residualize, screen and fama_macbeth beside the loops that they replace, and check that the answers agree.

The panel is the `signals` workload: 100 signals, 10 styles and 60 industries, projected date by date. The tools take
turns in one process, from a frame in memory. Memory is the resident peak during one call, less the result's own size.
The screens take no rank IC, as their peer has none; `benchmarks.screening` times it.

With `--routes`, two jobs are timed through polars, pandas, Parquet and the command in place of those above: ranking ten
signals and then neutralising them, beside polars and numpy; and one column on the styles by date, beside polars-ds.

The exit status is 1 if an answer differs.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, peak_memory, write_json
from benchmarks.signal_peers import SIGNALS, STYLES, loop_residualize, with_single_blas
from benchmarks.signal_routes import ROUTES, time_routes
from benchmarks.workloads import WORKLOADS

VARIANTS = ["complete", "gaps", "polars", "polars gaps", "weights", "by stock", "shuffled"]


def panel(rows: int, seed: int, variant: str) -> pl.DataFrame:
    """The workload. With gaps, 5% of each signal is missing at random."""
    frame, rng = WORKLOADS["signals"].frame(rows, seed), np.random.default_rng(seed + 1)
    if "gaps" in variant:
        frame = frame.with_columns(frame[name].set(pl.Series(rng.random(len(frame)) < 0.05), None) for name in SIGNALS)
    if variant == "by stock":
        frame = frame.sort("stock", "date")
    return frame.sample(fraction=1.0, shuffle=True, seed=seed) if variant == "shuffled" else frame.rechunk()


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


def our_calls(frame: object, weights: str | None) -> dict[str, Callable[[], object]]:
    model = {"controls": STYLES, "absorb": "industry", "weights": weights}
    screen = partial(fwl.screen, frame, "y", SIGNALS, by="date", rank_ic=False, **model)

    def fama_macbeth(formula: str) -> object:
        return fwl.fama_macbeth(formula, frame, time="date", controls=STYLES, weights=weights).coef()

    return {
        "residualize": partial(fwl.residualize, frame, SIGNALS, by="date", **model),
        "screen": screen,
        "screen, two-way clusters": partial(screen, cluster=["date", "stock"]),
        "fama_macbeth": partial(fama_macbeth, f"y ~ {SIGNALS[0]} | industry"),
        "fama_macbeth, C(industry)": partial(fama_macbeth, f"y ~ {SIGNALS[0]} + C(industry)"),
    }


# For some jobs, a peer's name and what makes its call from the frame.
PEERS = {
    "residualize": ("polars and numpy", lambda frame: with_single_blas(partial(loop_residualize, frame))),
    "screen": ("fereg loop", lambda frame: partial(loop_screen, frame)),
    "fama_macbeth": ("linearmodels", lambda frame: with_single_blas(linearmodels_fama_macbeth(frame))),
}
JOBS = list(our_calls(None, None))


def measure(job: str, calls: dict[str, Callable[[], object]], rows: int, repeats: int) -> dict:
    """Each tool's seconds, fwl's megabytes, and whether some numbers of the answers agree."""

    def answer(call: Callable[[], object]) -> np.ndarray:
        result = call()
        return np.array(result[:: max(1, len(result) // 50)])

    compared = calls.values() if job != "screen" else [calls["fwl"]]
    ours, *theirs = map(answer, compared)
    output = 8e-6 * rows * len(SIGNALS) * (job == "residualize")
    peak = peak_memory(calls["fwl"])
    return {
        "seconds": in_turns(calls, repeats, budget=10),
        "megabytes": peak and peak - output,
        "agree": all(np.allclose(ours, other, rtol=1e-8, atol=1e-10) for other in theirs),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=JOBS, metavar="JOB")
    parser.add_argument("--variants", nargs="+", default=VARIANTS[:2], choices=VARIANTS)
    parser.add_argument("--routes", nargs="*", choices=ROUTES, help="by default all four")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.routes is not None:
        frame = panel(args.rows, args.seed, "complete")
        return time_routes(frame, args.routes or ROUTES, repeats=args.repeats, json=args.json)

    lines, results = [], {}
    for variant in args.variants:
        frame = panel(args.rows, args.seed, variant)
        ours = our_calls(frame if "polars" in variant else frame.to_pandas(), "w" if variant == "weights" else None)
        for job in args.jobs:
            calls, peer = {"fwl": ours[job]}, ""
            if variant == "complete" and job in PEERS and not args.no_peers:
                peer, make_call = PEERS[job]
                calls[peer] = make_call(frame)
            result = results[f"{job}, {variant}"] = measure(job, calls, len(frame), args.repeats)
            times = result["seconds"]
            beside = [figure(times[peer]), figure(times[peer] / times["fwl"], "x")] if peer else ["", ""]
            lines.append([f"{job}, {variant}", figure(times["fwl"]), figure(result["megabytes"]), peer, *beside])
    setting = machine(["fwl"] if args.no_peers else ["fwl", "polars", "fereg", "linearmodels"])
    print(f"{args.rows:,} rows, seed {args.seed}, best of {args.repeats}. {setting}.\n")
    print(markdown_table(["", "fwl, s", "extra MB", "peer", "peer, s", "speed-up"], lines))
    agree = all(result["agree"] for result in results.values())
    if not agree:
        print("\nA peer's answer differs from fwl's.")
    write_json(args.json, {"machine": setting, "results": results})
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
