"""What is left out at a time: a row, or a group of rows. Either is a *case*."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.analysis.names import Names, levels_named
from fwl.data.ids import label_order
from fwl.data.raw import Raw, take
from fwl.errors import FwlError, NotEstimable
from fwl.sample.labels import own_labels
from fwl.sample.sample import Sample

if TYPE_CHECKING:
    import pandas as pd


def label_index(names: list[str], labels: list[list[Any]]) -> pd.Index:
    """An index from a list of labels for each id."""
    import pandas as pd

    if len(names) > 1:
        return pd.MultiIndex.from_arrays(labels, names=names)
    return pd.Index(labels[0], name=names[0], tupleize_cols=False)


class Cases:
    """The rows of a sample in memory, or the levels of `by`. Rows are named by `label`, the index or their position."""

    def __init__(self, sample: Sample, by: Names | None, label: Names | None) -> None:
        if by is not None and label is not None:
            raise FwlError("label= names rows, and with by= the groups have names of their own. Give one of the two.")
        self.groups = None if by is None else levels_named(sample, by, "by")
        self._named_by = self.groups if label is None else levels_named(sample, label, "label")
        self._source = sample.source
        self.partition = sample.partition()
        self._given_index = self.partition.values.table.index if self._named_by is None else None
        self.count = sample.size if self.groups is None else self.groups.size
        if self.groups is not None and self.count < 2:
            raise NotEstimable(f"'{self.groups.name}' has one value in the rows used, so nothing is left without it.")

    @property
    def name(self) -> str:
        """What one case is called."""
        return "row" if self.groups is None else self.groups.name

    def counted(self, count: int) -> str:
        """Some number of cases, in words."""
        plural = "s" * (count != 1)
        return f"{count:,} row{plural}" if self.groups is None else f"{count:,} {self.name} group{plural}"

    @cached_property
    def codes(self) -> np.ndarray:
        """The case of each sample row."""
        return np.arange(self.count) if self.groups is None else self.partition.codes(self.groups).astype(np.intp)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Values by sample row, summed by case."""
        return values if self.groups is None else np.bincount(self.codes, values, self.count)

    def outside(self, cases: np.ndarray | list[int]) -> np.ndarray:
        """Which sample rows belong to none of some cases."""
        stays = np.ones(self.count, bool)
        stays[cases] = False
        return stays if self.groups is None else stays.take(self.codes)

    @property
    def in_order(self) -> np.ndarray:
        """Every case: rows as in the input, and groups by their labels."""
        return self.codes if self.groups is None else label_order(self.groups.labels)

    def label_columns(self, cases: np.ndarray) -> dict[str, Raw]:
        """The labels of some cases, a column for each id. Rows with no `label` have their positions."""
        if self._named_by is None:
            return {"row": self.partition.positions(cases)}
        codes = cases if self.groups else self.partition.codes(self._named_by).take(cases).astype(np.intp)
        ids = zip(self._named_by.key, self._named_by.labels, strict=True)
        return {variable.name: take(labels, codes) for variable, labels in ids}

    def index(self, cases: np.ndarray) -> pd.Index:
        """The labels of some cases, as pandas holds them."""
        columns = self.label_columns(cases)
        if self._given_index is not None:
            return self._given_index[columns["row"]]
        return label_index(list(columns), self._own(columns))

    def labels(self, cases: np.ndarray) -> list[Any]:
        """The labels of some cases; tuples, if there are several ids."""
        if self._given_index is not None:
            return self.index(cases).tolist()
        columns = self._own(self.label_columns(cases))  # a command need not import pandas
        first, *others = (one.tolist() if isinstance(one, np.ndarray) else one for one in columns)
        return list(zip(first, *others, strict=True)) if others else first

    def _own(self, columns: dict[str, Raw]) -> list[Any]:
        """Columns of labels as the data has them: plain numbers as an array, and others as a list."""
        if self._named_by is None:
            return list(columns.values())
        ids = zip(self._named_by.key, columns.values(), strict=True)
        return [raw if isinstance(raw, np.ndarray) else own_labels(self._source, one, raw) for one, raw in ids]
