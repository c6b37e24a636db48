"""Where partitions come from: memory, Parquet, a query or Dask."""
