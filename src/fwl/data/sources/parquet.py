"""A Parquet file, folder or glob, read a partition at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fwl.data.changes import changed
from fwl.data.declared import notice_lost_categories, with_range_as_column
from fwl.data.needs import NeededColumns, Role
from fwl.data.raw import is_text
from fwl.data.read import File
from fwl.data.read.arrays import strings
from fwl.data.read.ids import as_folder_keys
from fwl.data.read.joining import FileColumns, common_type, in_one_spelling
from fwl.data.read.streams import reading
from fwl.data.row_order import RowOrder
from fwl.data.sources.parquet_file import FileRequest, Origin, StoredFile
from fwl.data.sources.source import Columns, partition_rows
from fwl.data.sources.stored import StoredSource, Stretch
from fwl.data.table import Table

T = TypeVar("T")


class ParquetSource(StoredSource):
    """A partition is some small row groups of one file, or a share of a large one."""

    how_to_load = "Load it with fwl.File(path, stream=False) or --load"

    def __init__(self, file: File, columns: int) -> None:
        self.file, self.dayfirst = file, file.dayfirst
        self._files = [StoredFile.open(path) for path in file.paths()]
        self._columns = [FileColumns(file, stored.path, stored.header) for stored in self._files]
        self._order = RowOrder(file)
        self._repetitive: dict[tuple[Path, str], bool] = {}
        self._most_rows = partition_rows(columns)
        self.rows = sum(sum(stored.groups) for stored in self._files)

    def names(self, needs: NeededColumns) -> list[str]:
        return list(self._columns[0].names)

    def _framed(self, columns: Columns) -> Any:
        return self._order.frame(columns)

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        return self._order.series(super().per_row(compute, name, needs, threads), name)

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        self._order.require_settled()
        return super().batches(compute, needs, threads)

    def notice_lost_types(self, needs: NeededColumns) -> None:
        """Tell of regressors that were categories before they were saved."""
        first = self._files[0]
        for name, role in needs.items():
            if role is Role.TERM and name in first.fields:
                notice_lost_categories(name, first.fields[name].type, first.pandas)

    def _stretches(self, needs: NeededColumns) -> list[Stretch]:
        if self.file.paths() != [stored.path for stored in self._files]:
            raise changed(f"The list of files in '{self.file.path}'", "Leave it unchanged while in use, and fit again.")
        needs = needs or {self._files[0].header[0]: Role.TERM}  # a table without columns has no rows either
        origins = [[self._origin(index, name) for name in needs] for index in range(len(self._files))]
        ids = {name for name, role in needs.items() if role in (Role.ID, Role.TIME)}
        return self._cut_up(list(needs), origins, ids=ids, as_stored=False)

    def verbatim(self) -> Iterator[pa.Table]:
        """Every column that any file has, as it is stored, a partition at a time."""
        headers = in_one_spelling([columns.names for columns in self._columns])
        names = list(dict.fromkeys(chain.from_iterable(headers)))
        origins = []
        for index, header in enumerate(headers):
            own_spelling = dict(zip(header, self._columns[index].names, strict=True))
            origins.append(
                [self._origin(index, own_spelling[name]) if name in own_spelling else None for name in names]
            )
        first = self._files[0]
        with reading(first.path):
            metadata = pq.read_schema(first.path).metadata  # what pandas and others note there
        if first.range_name:
            metadata = with_range_as_column(metadata, first.range_name)
        about = {name: field.metadata or {} for name, field in first.fields.items()}
        for stretch in self._cut_up(names, origins, ids=set(), as_stored=True):
            for table in stretch.read():
                fields = [field.with_metadata(about.get(field.name, {})) for field in table.schema]
                yield pa.table(table.columns, schema=pa.schema(fields, metadata))

    def _cut_up(
        self, names: list[str], origins: list[list[Origin]], *, ids: set[str], as_stored: bool
    ) -> list[Stretch]:
        """The stretches that read the columns `names`.

        Args:
            names: What to call the columns.
            origins: For each file, where each of the columns comes from.
            ids: The columns whose values are only compared.
            as_stored: Whether they are read to be written out again, and not for a model.
        """
        schema = self._common_schema(names, origins, as_stored=as_stored)
        most_rows = partition_rows(len(names)) if as_stored else self._most_rows
        stretches = []
        position = start = 0
        for stored, own in zip(self._files, origins, strict=True):
            own_ids = [origin for name, origin in zip(names, own, strict=True) if name in ids]
            request = FileRequest(
                stored=stored,
                schema=schema,
                origins=own,
                encoded=[
                    origin for origin in own_ids if isinstance(origin, str) and self._stays_encoded(stored, origin)
                ],
                as_stored=as_stored,
                marks=() if as_stored else self.file.marks,
            )
            for groups, sizes in _cuts(stored.groups, most_rows):
                read = partial(request.tables, groups, sizes)
                stretches.append(Stretch(first=position, start=start, rows=sum(sizes), read=read))
                position += len(sizes)
                start += sum(sizes)
        return stretches or [Stretch(first=0, start=0, rows=0, read=partial(request.tables, [], [0]))]

    def _stays_encoded(self, stored: StoredFile, name: str) -> bool:
        """Whether a column is text that the file holds as a small dictionary."""
        if not is_text(stored.fields[name].type):
            return False
        if (stored.path, name) not in self._repetitive:
            self._repetitive[stored.path, name] = stored.is_repetitive(name)
        return self._repetitive[stored.path, name]

    @cached_property
    def _key_values(self) -> dict[str, pa.Array]:
        """The columns that `key=value` folders give, with a value per file."""
        keys = dict.fromkeys(key for columns in self._columns for key in columns.keys)
        return {key: as_folder_keys(strings(columns.keys.get(key) for columns in self._columns)) for key in keys}

    def _origin(self, index: int, name: str) -> Origin:
        """Where the file at `index` gets a column from."""
        stored, columns = self._files[index], self._columns[index]
        has_no_twins = len(stored.fields) == len(stored.header)
        if name in stored.fields and has_no_twins:
            return name
        found = columns.names[columns.locate(name, first=self._files[0].path)]
        return found if found in stored.fields else self._key_values[found][index]

    def _common_schema(self, names: list[str], origins: list[list[Origin]], *, as_stored: bool) -> pa.Schema:
        types: dict[str, list[pa.DataType]] = {name: [] for name in names}
        for stored, own in zip(self._files, origins, strict=True):
            for name, origin in zip(names, own, strict=True):
                if isinstance(origin, str):
                    types[name].append(stored.type_of(origin, as_stored=as_stored))
                elif origin is not None:
                    types[name].append(origin.type)
        return pa.schema([(name, common_type(self.file, name, types[name])) for name in names])


def _cuts(groups: tuple[int, ...], most_rows: int) -> Iterator[tuple[list[int], list[int]]]:
    """The row groups of each stretch, and the rows of each of its partitions."""
    held: list[int] = []
    rows = 0
    for group, size in enumerate(groups):
        if size:
            held.append(group)
            rows += size
        if held and (group + 1 == len(groups) or rows + groups[group + 1] > most_rows):
            # Arrow reads batches of one length, which is chosen to leave no short one at the end.
            length = math.ceil(rows / math.ceil(rows / most_rows))
            yield held, [min(length, rows - start) for start in range(0, rows, length)]
            held, rows = [], 0
