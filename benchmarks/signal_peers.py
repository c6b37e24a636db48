"""How signals are neutralised without fwl. It imports no fwl, so that it can be timed as a program:

python -m benchmarks.signal_peers JOB SOURCE.parquet TARGET.parquet
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

STYLES, SIGNALS = [f"x{j}" for j in range(10)], [f"x{j}" for j in range(10, 110)]


def with_single_blas(call: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    """On matrices this small, BLAS's threads only slow the peers down."""

    def limited() -> np.ndarray:
        with threadpool_limits(1, user_api="blas"):
            return call()

    return limited


def by_date(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Each date's rows, which must be together."""
    start = 0
    for size in frame["date"].rle().struct.field("len"):
        yield frame.slice(start, size)
        start += size


def design_of(rows: pl.DataFrame) -> np.ndarray:
    """The styles, and a dummy for each industry."""
    industries = rows["industry"].to_numpy()
    return np.column_stack([rows.select(STYLES).to_numpy(), industries[:, None] == np.unique(industries)])


def loop_residualize(frame: pl.DataFrame, names: list[str] = SIGNALS) -> np.ndarray:
    """For each date, the normal equations of all the signals at once. It assumes sorted rows and no gaps."""
    out, start = np.empty((len(frame), len(names))), 0
    for rows in by_date(frame):
        design, signals = design_of(rows), rows.select(names).to_numpy()
        fitted = design @ np.linalg.solve(design.T @ design, design.T @ signals)
        np.subtract(signals, fitted, out=out[start : start + len(rows)])
        start += len(rows)
    return out


def rank_and_residualize(frame: pl.DataFrame) -> pl.DataFrame:
    """polars ranks within dates, and numpy neutralises."""
    names = [name for name in SIGNALS if name in frame]
    ranked = frame.with_columns((pl.col(names).rank().over("date") - 0.5) / pl.len().over("date"))
    return pl.from_numpy(with_single_blas(lambda: loop_residualize(ranked, names))(), names)


def one_column(frame: pl.DataFrame) -> pl.DataFrame:
    """The residuals of y on the styles in each date, from polars-ds."""
    import polars_ds

    fit = polars_ds.lin_reg(*STYLES, target="y", add_bias=True, return_pred=True).over("date")
    return frame.select(y=fit.struct.field("resid"))


PROGRAMS = {"rank, neutralise": rank_and_residualize, "one column": one_column}

if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    given = pl.read_parquet(source)
    given.hstack(PROGRAMS[job](given).select(pl.all().name.suffix("_resid"))).write_parquet(target)
