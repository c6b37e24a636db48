"""Tables as CSV bytes. Arrow's own writer would quote every cell that was read as text, numbers included."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.read.arrays import Column, matches, null_where, scalar, some, strings, try_cast
from fwl.data.read.ids import DOUBTFUL_WORDS
from fwl.data.read.reader import as_typed
from fwl.data.write.defusing import FORMULA, HARMLESS
from fwl.errors import FwlError

_ROWS_AT_ONCE = 32_768


def encode(
    batches: Iterable[pa.Table], separator: str | None, decimal: str | None, *, tabs_allowed: bool = True
) -> Iterator[bytes | pa.Buffer]:
    """The header and rows. What is not given follows the columns that came from a CSV."""
    for number, table in enumerate(batches):
        if number == 0:
            between, mark = _punctuation(table.schema, separator, decimal, tabs_allowed=tabs_allowed)
            names = _text_cells(strings(table.column_names), between, na=None)
            yield (between.join(names.to_pylist()) + "\n").encode()
        for batch in table.to_batches(_ROWS_AT_ONCE):
            cells = [_cells(field, values, between, mark) for field, values in zip(table.schema, batch, strict=True)]
            if len(cells) == 1:
                cells = [pc.fill_null(cells[0], scalar('""'))]  # an empty line would be no row at all
            lines = pc.binary_join_element_wise(*cells, scalar(between), null_handling="replace")
            if len(lines):
                yield _joined(pc.binary_join_element_wise(lines, scalar(""), scalar("\n")))


def _punctuation(
    schema: pa.Schema, separator: str | None, decimal: str | None, *, tabs_allowed: bool
) -> tuple[str, str]:
    """The separator and the decimal mark: as given, else as in the input, else the usual ones."""
    of_input = next(filter(None, map(as_typed, schema)), {})
    decimal = decimal or of_input.get("decimal", ".")
    inherited = of_input.get("separator")
    if inherited == "\t" and not tabs_allowed:
        inherited = None
    usual = ";" if decimal == "," else ","
    return separator or inherited or usual, decimal


def compress(buffers: Iterable[bytes | pa.Buffer], compression: str | None) -> Iterator[bytes | pa.Buffer]:
    """Compress buffer by buffer: gzip, bzip2 and Zstandard all read frames laid end to end as one stream."""
    for buffer in buffers:
        if compression:
            sink = pa.BufferOutputStream()
            with pa.CompressedOutputStream(sink, compression) as stream:
                stream.write(buffer)
            buffer = sink.getvalue()
        yield buffer


def as_text(field: pa.Field, values: Column) -> Column:
    """A column as text, floats at full precision."""
    try:
        return values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise FwlError(f"Column '{field.name}' holds {field.type}, which fits no cell. Write Parquet.") from None


def _cells(field: pa.Field, values: pa.Array, separator: str, decimal: str) -> pa.Array:
    if pa.types.is_floating(values.type):
        values = null_where(pc.is_nan(values), values)
    texts = as_text(field, values)
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
        return _text_cells(texts, separator, as_typed(field).get("na", "id"))
    if decimal == ".":
        return texts
    texts = pc.replace_substring(texts, ".", decimal)
    return _quoted(texts, pc.match_substring(texts, separator))


def _text_cells(texts: pa.Array, separator: str, na: str | None) -> pa.Array:
    """Defuse formulas, and quote what needs it. Quotes also say whether NA is an id, as R's do."""
    numbers = try_cast(texts, pa.float64())
    if numbers is not None and not some(pc.is_nan(numbers)):
        return texts
    risky = pc.match_substring_regex(texts, "(?s)" + FORMULA)
    if some(risky):
        risky = pc.and_not(risky, pc.match_substring_regex(texts, HARMLESS))
        texts = pc.if_else(risky, pc.binary_join_element_wise(scalar("'"), texts, scalar("")), texts)
    # A spreadsheet may split on another separator than ours, which would start a new cell inside bare text.
    needs_quotes = pc.match_substring_regex(texts, rf'["\r\n\x{ord(separator):02x}]|[,;\t] *[-=+@]')
    if na:
        doubtful = pc.is_in(texts, strings(DOUBTFUL_WORDS))
        if na == "id":
            needs_quotes = pc.or_(needs_quotes, doubtful)
        elif some(doubtful):  # a bare NA reads as missing only if the other words have quotes
            stays_bare = pc.or_(doubtful, matches(texts, r"[-+\d.,eE]+"))
            needs_quotes = pc.or_(needs_quotes, pc.invert(stays_bare))
    return _quoted(texts, needs_quotes)


def _quoted(texts: pa.Array, where: pa.Array) -> pa.Array:
    if not some(where):
        return texts
    quote = scalar('"')
    quoted = pc.binary_join_element_wise(quote, pc.replace_substring(texts, '"', '""'), quote, scalar(""))
    return pc.if_else(where, quoted, texts)


def _joined(lines: pa.Array) -> pa.Buffer:
    """The values of a freshly made string array already lie end to end."""
    return lines.buffers()[2].slice(0, pc.sum(pc.binary_length(lines)).as_py())
