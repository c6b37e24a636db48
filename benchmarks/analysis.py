"""Time each analysis of a coefficient beside the plain fit.

Every call starts from a finished fit and ends with its table, so lazy figures are paid for. Plots include drawing
a PNG. Times are the best of the repeats.
"""

from __future__ import annotations

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

import fwl
from benchmarks.measure import best_time, figure, machine, markdown_table, write_json
from benchmarks.workloads import REGRESSIONS


def draw(analysis) -> None:
    analysis.plot().savefig(io.BytesIO(), format="png")
    plt.close("all")


def calls(fit: fwl.Fit, small: fwl.Fit, effects: tuple[str, ...], page: Path) -> dict[str, Callable[[], object]]:
    def partial() -> object:
        found = fit.partial("x0")
        return found.table(), found.rx, found.ry

    timed = {
        "partial, with rx and ry": partial,
        "explain": lambda: fit.explain("x0").table(),
        "f_test of two terms": lambda: fit.f_test("x1 + x2"),
        "compare": lambda: fwl.compare(small, fit),
        "omitted_bias of two terms": lambda: fit.omitted_bias("x0", "x1 + x2").table(),
        "sensitivity": lambda: fit.sensitivity("x0", "x1").table(),
    }
    if effects:
        timed |= {
            "f_test of an effect": lambda: fit.f_test(effects[0]),
            "omitted_bias of a term and an effect": lambda: fit.omitted_bias("x0", ["x1", effects[0]]).table(),
            "omitted_bias of all effects": lambda: fit.omitted_bias("x0", effects).table(),
            "omitted_bias of everything": lambda: fit.omitted_bias("x0").table(),
        }
    return timed | {
        "plot of partial": lambda: draw(fit.partial("x0")),
        "plot of explain": lambda: draw(fit.explain("x0")),
        "plot of omitted_bias": lambda: draw(fit.omitted_bias("x0")),
        "plot of sensitivity": lambda: draw(fit.sensitivity("x0", "x1")),
        "report": lambda: fit.report("x0", page, force=True),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--workload", default="two_way", choices=[n for n, w in REGRESSIONS.items() if w.regressors > 2]
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--weights", action="store_true")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    matplotlib.use("agg")
    workload = REGRESSIONS[args.workload]
    data = workload.frame(args.rows, args.seed).to_pandas()
    options = {"cluster": workload.cluster} if workload.cluster else {"vcov": "hc1"}

    def regress(formula: str = workload.formula) -> fwl.Fit:
        return fwl.regress(formula, data, weights="w" if args.weights else None, **options)

    fit, small = regress(), regress(workload.formula.replace(" + x1 + x2", "", 1))
    with tempfile.TemporaryDirectory() as folder:
        timed = {"the fit": regress} | calls(fit, small, workload.absorb, Path(folder, "report.html"))
        times = {name: best_time(call, args.repeats, budget=3) for name, call in timed.items()}
    rows = [[name, figure(seconds), figure(seconds / times["the fit"], "x")] for name, seconds in times.items()]
    print(f"{args.workload}, {args.rows:,} rows, seed {args.seed}, best of {args.repeats}. {machine()}.\n")
    print(markdown_table(["", "seconds", "relative to the fit"], rows))
    write_json(args.json, {"machine": machine(), "seconds": times})


if __name__ == "__main__":
    main()
