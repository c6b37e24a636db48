"""Results as flat Arrow tables, to be written to files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fwl.data.raw import Raw, to_arrow
from fwl.data.read.arrays import floats
from fwl.errors import FwlError

if TYPE_CHECKING:
    import pandas as pd


def effects_table(effects: Mapping[str, pd.Series | pd.DataFrame]) -> pa.Table:
    """What `fixef` gives, with a row per effect, level and term, so that effects with and without slopes fit in it."""
    tables = []
    for effect, values in effects.items():
        by_term = values.to_frame("Intercept") if values.ndim == 1 else values
        levels = [_level_name(level) for level in by_term.index]
        for term, estimates in by_term.items():
            labels = {"effect": [effect] * len(levels), "level": levels, "term": [str(term)] * len(levels)}
            tables.append(pa.table({**labels, "estimate": pa.array(estimates)}))
    return pa.concat_tables(tables)


def periods_table(periods: pd.DataFrame, time: str) -> pa.Table:
    """The slopes and statistics of Fama-MacBeth's periods, with the period, called `time`, as the first column."""
    if time in periods or not periods.columns.is_unique:
        raise FwlError(f"-o writes the columns '{time}', 'nobs' and 'r2', and a term has one of these names.")
    return pa.Table.from_pandas(periods.reset_index(), preserve_index=False)


def labelled_table(labels: Mapping[str, Raw], results: Mapping[str, np.ndarray]) -> pa.Table:
    """Columns of labels and then of results, with null for NaN. It does not import pandas."""
    if shared := labels.keys() & results.keys():
        raise FwlError(f"Two columns of the output would be called '{shared.pop()}'. Rename yours.")
    columns = {name: to_arrow(raw) for name, raw in labels.items()}
    columns |= {name: floats(own) if own.dtype.kind == "f" else to_arrow(own) for name, own in results.items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _level_name(level: object) -> str:
    return "^".join(map(str, level)) if isinstance(level, tuple) else str(level)
