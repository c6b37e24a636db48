"""Fit `stocks` from a folder of Parquet, beside one Arrow scan of the same columns.

    python -m benchmarks.streaming --rows 5000000 50000000

The data, 92 MB per million rows, is written a file at a time to a temporary folder and deleted afterwards.
"""

from __future__ import annotations

import argparse
import resource
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.measure import best_time, figure, in_new_process, machine, markdown_table, write_json

FILE_ROWS = 1_000_000


def write_files(folder: Path, files: int) -> None:
    """Consecutive stretches of one panel: the same stocks throughout, and new dates in each file."""
    import polars as pl
    import pyarrow.parquet as pq

    from benchmarks.workloads import WORKLOADS

    for number in range(files):
        if not (path := folder / f"{number:04}.parquet").exists():
            frame = WORKLOADS["stocks"].frame(FILE_ROWS, seed=number).drop("w", "industry")
            pq.write_table(frame.with_columns(date=pl.format(f"{number}-{{}}", "date")).to_arrow(), path)


def scan(folder: Path, repeats: int) -> float:
    """The time to decode every column, with Arrow's threads, and keep nothing."""
    import pyarrow.dataset as ds

    return best_time(lambda: sum(map(len, ds.dataset(folder).to_batches())), repeats + 1)


def fit(folder: Path, formula: str, cluster: str, repeats: int) -> dict[str, float]:
    """The time of a fit, and the most memory that this whole process has held."""
    import fwl

    def run() -> int:
        return fwl.regress(formula, fwl.File(folder, stream=True), cluster=cluster).nobs

    rows = run()  # also loads the kernels
    seconds = best_time(run, repeats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": rows, "fit": seconds, "megabytes": peak / 1e6}


def main() -> None:
    from benchmarks.workloads import WORKLOADS

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keep the data here, and reuse what is there")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    # Another process must be able to import the functions that it is to call.
    this, stocks, results = import_module("benchmarks.streaming"), WORKLOADS["stocks"], []
    with tempfile.TemporaryDirectory() as scratch:
        for rows in args.rows:
            folder = (args.folder or Path(scratch)).absolute() / str(rows)
            folder.mkdir(parents=True, exist_ok=True)
            in_new_process(this.write_files, folder, max(1, round(rows / FILE_ROWS)))
            scanned = in_new_process(this.scan, folder, args.repeats)
            fitted = in_new_process(this.fit, folder, stocks.formula, stocks.cluster, args.repeats)
            results.append(fitted | {"scan": scanned})
    lines = [
        [
            f"{r['rows']:,}",
            *map(figure, (r["fit"], r["scan"], r["fit"] / r["scan"], 1e9 * r["fit"] / r["rows"], r["megabytes"])),
        ]
        for r in results
    ]
    print(markdown_table(["Rows", "Fit (s)", "Scan (s)", "Fit / scan", "ns a row", "Peak MB"], lines))
    print("\n" + machine(["fwl", "pyarrow"]))
    write_json(args.json, results)


if __name__ == "__main__":
    main()
