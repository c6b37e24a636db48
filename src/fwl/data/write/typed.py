"""Tables as Parquet, Arrow or an Excel workbook."""

from __future__ import annotations

import io
import math
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.declared import PandasNotes
from fwl.data.numbers import doubles
from fwl.data.raw import to_list
from fwl.data.read.arrays import Column, all_match, matches, null_where, scalar
from fwl.data.read.ids import as_numbers_if_lossless
from fwl.data.read.numbers import MISSING_NUMBER
from fwl.data.read.reader import as_typed
from fwl.data.write.csv import as_text
from fwl.errors import FwlError

_SHEET_DIGITS = 15
_FIRST_SHEET_YEAR = 1901  # Excel has no earlier dates but those of 1900, which it takes for a leap year
_TIMESTAMP_WIDTH, _USUAL_WIDTH = 19, 12  # of a sheet's columns, in characters
_ROWS_AT_ONCE = 8192
# Parquet gives up a column's dictionary at this size. With Arrow's default, trying one on results doubles the time.
_DICTIONARY_BYTES = 1 << 18
_DICTIONARY_DOUBLES = _DICTIONARY_BYTES // pa.float64().byte_width


def write(batches: Iterable[pa.Table], stream: BinaryIO, format: str) -> None:
    """Write the batches as `"parquet"`, `"arrow"` or `"excel"`."""
    rest = iter(batches)
    table = next(rest, pa.table({}))
    if any(map(as_typed, table.schema)):
        # Only the whole of a CSV's column tells its type. The file it came from is in memory anyway.
        table = _with_types(pa.concat_tables([table, *rest]))
    tables: Iterator[pa.Table] = chain([table], rest)
    if format == "excel":
        _write_workbook(tables, table.schema, stream)
        return
    if len(set(table.column_names)) < table.num_columns:
        twice = next(name for name in table.column_names if table.column_names.count(name) > 1)
        raise FwlError(f"Two columns are called '{twice}', which only CSV and Excel allow. Rename one.")
    if format == "parquet":
        from pyarrow.parquet import ParquetWriter

        encoded = _worth_a_dictionary(table)
        writer = ParquetWriter(
            stream, table.schema, use_dictionary=encoded, dictionary_pagesize_limit=_DICTIONARY_BYTES
        )
    else:
        notes = PandasNotes.of(table.schema)
        table = table.cast(pa.schema([_arrow_field(field, notes) for field in table.schema], table.schema.metadata))
        writer = pa.ipc.new_file(stream, table.schema, options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True))
    with writer:
        tables = (batch.cast(table.schema) for batch in tables)
        for batch in tables if format == "parquet" else _with_growing_dictionaries(tables):
            writer.write_table(batch)


def _worth_a_dictionary(table: pa.Table) -> list[str] | bool:
    """The columns, less those of doubles that would overflow theirs. Trying takes a quarter of the time of writing."""
    if any(pa.types.is_nested(kind) for kind in table.schema.types):
        return True  # their parts have other names

    def overflows(values: Column) -> bool:
        last = doubles(values[-2 * _DICTIONARY_DOUBLES :])
        return len(np.unique(last)) > _DICTIONARY_DOUBLES

    return [field.name for field in table.schema if field.type != pa.float64() or not overflows(table[field.name])]


def _arrow_field(field: pa.Field, notes: PandasNotes) -> pa.Field:
    """Categories stay a dictionary only if their order matters, as not every reader can follow one that grows."""
    kind = field.type
    if not pa.types.is_dictionary(kind):
        return field
    if kind.ordered or field.name in notes.categories:
        return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    return field.with_type(kind.value_type)


def _with_growing_dictionaries(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """An Arrow file allows a column's dictionary to be extended but not replaced, and each batch may bring its own."""
    before: list[pa.RecordBatch] = []  # one row already written, which carries the dictionaries so far
    for table in tables:
        united = pa.Table.from_batches([*before, *table.to_batches()], table.schema).unify_dictionaries()
        batches = [batch for batch in united.to_batches() if len(batch)][len(before) :]
        if batches:
            before = [batches[-1][:1]]
        yield pa.Table.from_batches(batches, table.schema)


def _with_types(table: pa.Table) -> pa.Table:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return pa.table(list(pool.map(_typed, table.columns, map(as_typed, table.schema))), table.column_names)


def _typed(texts: Column, about: dict[str, str]) -> Column:
    """Plain numbers as numbers. Anything else, such as ids with leading zeros, stays text."""
    if not about:
        return texts
    trimmed = pc.utf8_trim_whitespace(texts)
    present = null_where(matches(trimmed, MISSING_NUMBER), trimmed)
    if about["decimal"] == ",":
        if not all_match(present, r"[^.]*"):
            return texts
        present = pc.replace_substring(present, ",", ".")
    numbers = as_numbers_if_lossless(present)
    if numbers.type != pa.string() and numbers.null_count < len(numbers):
        return numbers
    return null_where(pc.equal(texts, scalar("NA")), texts) if about["na"] == "missing" else texts


def _write_workbook(tables: Iterator[pa.Table], schema: pa.Schema, stream: BinaryIO) -> None:
    import xlsxwriter

    packed = io.BytesIO()  # a zip left open on a failed stream would complain when it is collected
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        styles = [book.add_format({"num_format": _date_style(field.type)}) for field in schema]
        has_timestamps = any(pa.types.is_timestamp(field.type) for field in schema)
        sheet.set_column(0, len(schema), _TIMESTAMP_WIDTH if has_timestamps else _USUAL_WIDTH)
        try:
            for row, cells in enumerate(chain([schema.names], _rows(tables))):
                for column, cell in enumerate(cells):
                    if cell is not None and _write_cell(sheet, row, column, cell, styles[column]):
                        raise FwlError(
                            f"Row {row + 1} of column '{schema.names[column]}' does not fit a sheet, which holds "
                            "1,048,576 rows, 16,384 columns and 32,767 characters a cell. Write CSV or Parquet."
                        )
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
    stream.write(packed.getbuffer())


def _date_style(kind: pa.DataType) -> str:
    return "yyyy-mm-dd hh:mm:ss" if pa.types.is_timestamp(kind) else "yyyy-mm-dd"


def _rows(tables: Iterator[pa.Table]) -> Iterator[tuple[Any, ...]]:
    for table in tables:
        for batch in table.to_batches(_ROWS_AT_ONCE):
            yield from zip(*map(_sheet_values, table.schema, batch), strict=True)


def _sheet_values(field: pa.Field, values: pa.Array) -> list[Any]:
    kind = field.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    is_date = pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None)
    return to_list(values if is_number or is_date or kind == pa.bool_() else as_text(field, values))


def _is_long_id(number: Any) -> bool:
    """Whether it is an exact whole number, an integer or a decimal, with more digits than a sheet keeps."""
    return not isinstance(number, float) and abs(int(number)) >= 10**_SHEET_DIGITS and number == int(number)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, date_style: Any) -> int:
    """Write a cell by its type, never as a formula or link. Returns nonzero if it does not fit."""
    if isinstance(cell, bool):
        return int(sheet.write_boolean(row, column, cell))
    if hasattr(cell, "year"):
        if cell.year >= _FIRST_SHEET_YEAR:
            return int(sheet.write_datetime(row, column, cell, date_style))
    elif not isinstance(cell, str):
        if math.isnan(cell):
            return 0
        if math.isfinite(cell) and not _is_long_id(cell):
            return int(sheet.write_number(row, column, cell))
        cell = int(cell) if math.isfinite(cell) else cell
    return int(sheet.write_string(row, column, str(cell)))
