"""The one call that cuts the bulk of a CSV into cells."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.csv


def read_cells(
    rows: pa.NativeFile,
    positions: Sequence[int],
    *,
    width: int,
    separator: str,
    buffer_bytes: int,
    bare_nulls: Sequence[str],
    skip_blank_rows: bool,
) -> pa.Table:
    """Some columns as text that is not yet checked to be UTF-8, each named by its position. Empty cells are null.

    Args:
        rows: The table's bytes, without its header.
        positions: The columns to keep.
        width: The fields in a row. A row with another number raises `pyarrow.ArrowInvalid`.
        separator: The character between fields.
        buffer_bytes: How much is parsed at a time, which must hold the longest row.
        bare_nulls: If given, these words are null instead, and only where they have no quotes.
        skip_blank_rows: Whether to pass over a blank row of another width. It takes one thread.
    """

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(separator + ' \t"\xa0') else "skip"

    names = [str(position) for position in positions]
    read = pyarrow.csv.ReadOptions(
        column_names=[str(position) for position in range(width)],
        block_size=buffer_bytes,
        use_threads=not skip_blank_rows,
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=skip_if_blank if skip_blank_rows else None,
    )
    convert = pyarrow.csv.ConvertOptions(
        include_columns=names,
        check_utf8=False,  # only the columns in use must decode
        column_types=dict.fromkeys(names, pa.string()),
        null_values=bare_nulls or [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=not bare_nulls,
    )
    return pyarrow.csv.read_csv(rows, read, parse, convert)
