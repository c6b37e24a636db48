"""Labels as the user's data has them. A pandas period is read as its first moment, and here becomes a period again."""

from __future__ import annotations

from typing import Any

from fwl.data.raw import Raw, to_list
from fwl.data.sources.source import Source
from fwl.formula.variable import Variable
from fwl.sample.partition import Levels


def period_type_of(source: Source, variable: Variable) -> Any:
    """The pandas type of a variable that is a bare column of periods; otherwise None."""
    return source.period_type(variable.columns[0]) if variable.code is None and variable.columns else None


def own_labels(source: Source, variable: Variable, labels: Raw) -> list[Any]:
    """Some of a variable's values as Python objects."""
    if (kind := period_type_of(source, variable)) is None:
        return to_list(labels)
    import pandas as pd

    return pd.PeriodIndex(to_list(labels), dtype=kind).tolist()


def own_names(source: Source, levels: Levels) -> list[Any]:
    """Each level's label; a tuple of labels if the key has several ids."""
    columns = [own_labels(source, *pair) for pair in zip(levels.key, levels.labels, strict=True)]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
