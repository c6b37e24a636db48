"""Draw the README's chart from the output of `python -m benchmarks.regress --json FILE`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

STYLES = {"fwl": ("#1f6fb2", "o"), "fereg": ("#d9730d", "s"), "fixest": ("#4d4d4d", "^"), "pyfixest": ("#999999", "D")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    comparisons = json.loads(args.results.read_text())["comparisons"]
    times = [{tool: result["seconds"] for tool, result in one["results"].items()} for one in comparisons]

    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    for tool, (colour, marker) in STYLES.items():
        points = [(row[tool], i) for i, row in enumerate(times) if tool in row]
        if points:
            axes.plot(*zip(*points, strict=True), marker, color=colour, label=tool, markersize=7)
    for i, row in enumerate(times):
        nearest = min(seconds for tool, seconds in row.items() if tool != "fwl")
        axes.plot([row["fwl"], nearest], [i, i], color=STYLES["fwl"][0], alpha=0.3, linewidth=3, zorder=1)
        lead = f"{nearest / row['fwl']:.1f}x"
        axes.annotate(
            lead, (row["fwl"], i), (-8, 0), textcoords="offset points", ha="right", va="center", weight="bold"
        )
    axes.set_xscale("log")
    axes.set_xlim(left=min(row["fwl"] for row in times) / 2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g} s"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(times)), [one["job"]["workload"] for one in comparisons])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e6e6e6")
    axes.spines[:].set_visible(False)
    rows = comparisons[0]["job"]["rows"]
    axes.set_title(f"One regression on {rows:,} rows, and fwl's lead over the fastest peer", loc="left", fontsize=11)
    figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False)
    figure.savefig(args.picture, dpi=130)


if __name__ == "__main__":
    main()
