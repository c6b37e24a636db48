"""Betas as a frame of the caller's type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.data.frames import Frame, Library, build_frame, is_query, library_of
from fwl.data.raw import Raw

if TYPE_CHECKING:
    import pyarrow as pa

    from fwl.data.sources.source import Source
    from fwl.models.betas.fit import BetasRecord


def betas_frame(record: BetasRecord, data: Any) -> Frame:
    """A row for each of the data's rows, or for each group: on its label in pandas, and otherwise after it."""
    columns, labels = record.columns, record.labels
    if labels is None:
        return record.sample.frame(lambda partition, scan: columns, list(columns), [])
    library = _library_for(data)
    if library == "pandas":
        return build_frame(library, columns, _index(labels, record.sample.source) if labels else None)
    if library == "dict":
        return {name: np.asarray(raw) for name, raw in labels.items()} | columns
    if library == "pyarrow":
        return groups_table(record)
    import polars as pl

    # Categories do not come back from Arrow as the data has them, and polars joins only keys of one type.
    types = data.collect_schema()
    return pl.DataFrame(groups_table(record)).cast({name: types[name] for name in labels if name in types})


def groups_table(record: BetasRecord) -> pa.Table:
    """The results by group, after the groups' labels."""
    from fwl.present.exports import labelled_table

    assert record.labels is not None
    return labelled_table(record.labels, record.columns)


def _library_for(data: Any) -> Library:
    """Whose frame results are. A path and a Dask frame give pandas, and DuckDB gives Arrow."""
    library = library_of(data)
    if library != "dict" or isinstance(data, Mapping | np.ndarray):
        return library
    return "pyarrow" if is_query(data) else "pandas"


def _index(labels: Mapping[str, Raw], source: Source) -> Any:
    """The groups' labels as a pandas index that the data can be joined on."""
    import pandas as pd

    arrays = []
    for name, raw in labels.items():
        values = pd.Index(raw if isinstance(raw, np.ndarray) else raw.to_pandas())
        kind = source.period_type(name)
        arrays.append(values if kind is None else pd.PeriodIndex(values.tolist(), dtype=kind))
    index = pd.MultiIndex.from_arrays(arrays, names=list(labels))
    return index if len(labels) > 1 else index.get_level_values(0)
