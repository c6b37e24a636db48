"""Quick questions about the columns that the CSV parser gives: text, or floats where it was asked for them."""

from __future__ import annotations

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.read.arrays import Column, some

_LAST_ASCII = 127


def holds_text(cells: Column) -> bool:
    """Whether a column was left as text."""
    return bool(cells.type == pa.string())


def is_utf8(texts: pa.ChunkedArray) -> bool:
    """Whether a column of text decodes. Most hold only ASCII, which is ten times as quick to see."""
    try:
        for chunk in texts.chunks:
            if np.frombuffer(_bytes_of(chunk), np.uint8).max(initial=0) > _LAST_ASCII:
                chunk.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def has_line_break(texts: pa.ChunkedArray) -> bool:
    """Whether any cell of a column of text holds a line break."""
    joined = (bytes(_bytes_of(chunk)) for chunk in texts.chunks)
    return any(b"\n" in text or b"\r" in text for text in joined)


def blank_rows(table: pa.Table) -> Column:
    """Which rows hold only nulls and white space."""
    masks = []
    for column in table.columns:
        blank = pc.is_null(column)
        if holds_text(column):
            blank = pc.or_kleene(blank, pc.ascii_is_space(column))
        if not some(blank):
            return blank
        masks.append(blank)
    return reduce(pc.and_, masks)


def _bytes_of(chunk: pa.Array) -> pa.Buffer | bytes:
    """The text of all the cells, end to end."""
    _validity, _offsets, text = chunk.buffers()
    return text or b""
