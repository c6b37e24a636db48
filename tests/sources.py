"""Every kind of streamed source, made from a pandas frame.

@pytest.mark.parametrize("kind", sources.KINDS)
def test_something(kind, tmp_path, monkeypatch):
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 7, 50, 0])
    assert_close(sources.to_pandas(fwl.regress(formula, data).resid()), ...)
"""

from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

KINDS = ["parquet", "folder", "glob", "hive", "polars", "duckdb", "dask"]


def force_streaming(monkeypatch, rows):
    """Make data of any size stream, in partitions of at most this many rows."""
    monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", -1)
    for module in ("parquet", "query"):
        monkeypatch.setattr(f"fwl.data.sources.{module}.partition_rows", lambda columns: rows)


def uneven(rows, seed=0):
    """Sizes of a few partitions, with empty ones first, last and in between, and one of a single row."""
    cuts = np.sort(np.random.default_rng(seed).integers(1, rows + 1, 3)).tolist()
    sizes = np.diff([0, 1, *cuts, rows]).tolist()
    return [0, *sizes[:3], 0, *sizes[3:], 0]


def build(kind, frame, folder, monkeypatch, sizes=None):
    """What a user would pass as `data`, with the rows of `frame` in order. Only Dask keeps the index.

    `sizes` are the rows of each row group, file, batch or partition; rows that they leave over make a last one.
    fwl cuts the result of a query for itself, into partitions as long as the longest.
    """
    sizes = uneven(len(frame)) if sizes is None else list(sizes)
    sizes += [len(frame) - sum(sizes)] * (sum(sizes) < len(frame))
    bounds = list(pairwise([0, *accumulate(sizes)]))
    force_streaming(monkeypatch, max(*sizes, 1))
    if kind == "dask":
        import dask
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed([dask.delayed(frame.iloc[a:b]) for a, b in bounds], meta=frame.iloc[:0])
    table = pa.Table.from_pandas(frame, preserve_index=False)
    pieces = [table.slice(a, b - a) for a, b in bounds]
    if kind == "polars":
        import polars as pl

        return pl.concat([pl.from_arrow(piece).lazy() for piece in pieces])
    if kind == "duckdb":
        import duckdb

        return duckdb.connect().from_arrow(pa.concat_tables(pieces))
    root = folder / f"{kind}-{len(list(folder.iterdir()))}"
    root.mkdir()
    if kind == "parquet":
        with pq.ParquetWriter(root / "data.parquet", table.schema) as writer:
            for piece in pieces:
                writer.write_table(piece)
        return root / "data.parquet"
    for number, piece in enumerate(pieces):
        path = root / (f"piece={number:04}/data.parquet" if kind == "hive" else f"{number:04}.parquet")
        path.parent.mkdir(exist_ok=True)
        pq.write_table(piece, path)
    return str(root / "*.parquet") if kind == "glob" else root


def to_pandas(result):
    """Values by row from any source, as a pandas Series or DataFrame."""
    if isinstance(result, np.ndarray):
        return pd.Series(result)
    if hasattr(result, "compute"):
        return result.compute()
    return result.to_pandas() if hasattr(result, "to_pandas") else result
