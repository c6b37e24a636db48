"""Each kind of input that holds a table, made from an Arrow table so that nulls, NaN and integers stay as they are."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.float64(): pd.Float64Dtype(), pa.string(): pd.StringDtype()}


def _csv(table, folder):
    pyarrow.csv.write_csv(table, folder / "data.csv")
    return str(folder / "data.csv")


def _parquet(table, folder):
    pyarrow.parquet.write_table(table, folder / "data.parquet", row_group_size=100)
    return folder / "data.parquet"


KINDS = {
    "pandas": lambda table, _: table.to_pandas(integer_object_nulls=True),
    "pandas_nullable": lambda table, _: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas_arrow": lambda table, _: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table, _: pl.from_arrow(table),
    "polars_lazy": lambda table, _: pl.from_arrow(table).lazy(),
    "arrow": lambda table, _: table,
    "arrow_chunks": lambda table, _: pa.concat_tables([table[:7], table[7:7], table[7:]]),
    "dict": lambda table, _: {name: v.to_numpy() for name, v in table.to_pandas(integer_object_nulls=True).items()},
    "duckdb": lambda table, _: duckdb.connect().from_arrow(table),
    "csv": _csv,
    "parquet": _parquet,
}
