"""A table as text, Markdown, HTML, CSV and a workbook."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from itertools import accumulate

from fwl.present.formats import csv_text, escape, markdown_table, text_width
from fwl.present.tables.numbers import Numeral
from fwl.present.tables.side_by_side import Cell, SideBySide, TableRow
from fwl.present.term_names import Label

_RULE = "border-top: 1px solid"
# Room at the right of an HTML cell for stars and brackets, in digits.
_HANGING_ROOM = 3


def as_text(table: SideBySide) -> str:
    """Columns of fixed width, in which the decimal points line up."""
    blocks = [[TableRow(Label.of(""), table.headings)], [table.outcomes], *table.blocks]
    rows = [row for block in blocks for row in block]
    titles = [escape(row.title) for row in rows]
    widest = max(map(text_width, titles))
    columns = [[title + " " * (widest - text_width(title)) for title in titles]]
    columns += [_lined_up(cells) for cells in zip(*(row.cells for row in rows), strict=True)]
    padded = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    rule, remaining = "-" * text_width(padded[0]), iter(padded)
    lines = [escape(table.caption)] if table.caption else []
    for place, block in enumerate(blocks):
        lines += [rule] * (place > 1) + [next(remaining) for _ in block]
    lines += ["", *map(escape, table.notes)]
    return "\n".join(line.rstrip() for line in lines)


def as_markdown(table: SideBySide) -> str:
    """A pipe table between its caption and its notes."""
    columns = [[escape(text, "markdown") for text in column] for column in zip(*_plain_rows(table), strict=True)]
    right = [False] + [True] * len(table.headings)
    notes = [escape(note, "markdown") for note in table.notes]
    return markdown_table(columns, right, escape(table.caption, "markdown"), notes)


def as_html(table: SideBySide) -> str:
    """A `table` element that carries its own style, so that it can be pasted anywhere."""
    columns = zip(*(row.cells for block in table.blocks for row in block), strict=True)
    decimals = [
        max((len(cell.fraction) for cell in cells if isinstance(cell, Numeral)), default=0) for cells in columns
    ]
    decimals = decimals or [0] * len(table.headings)

    def line(row: TableRow, tag: str = "td", ruled: bool = False) -> str:
        cells = (_html_cell(cell, tag, most) for cell, most in zip(row.cells, decimals, strict=True))
        title = f'<{tag} style="text-align: left; white-space: nowrap">{escape(row.title, "html")}</{tag}>'
        return (f'<tr style="{_RULE}">' if ruled else "<tr>") + title + "".join(cells) + "</tr>"

    anchor = f' id="{table.anchor}"' if table.anchor else ""
    lines = [f'<table class="fwl"{anchor} style="border-collapse: collapse; font-variant-numeric: tabular-nums">']
    if table.caption:
        lines.append(f"<caption>{escape(table.caption, 'html')}</caption>")
    headings = TableRow(Label.of(""), table.headings)
    lines += ["<thead>", line(headings, "th", ruled=True), line(table.outcomes), "</thead>", "<tbody>"]
    lines += [line(row, ruled=place == 0) for block in table.blocks for place, row in enumerate(block)]
    notes = "<br>".join(escape(note, "html") for note in table.notes)
    footer = f'<td colspan="{len(decimals) + 1}" style="text-align: left; font-size: smaller">{notes}</td>'
    return "\n".join([*lines, "</tbody>", f'<tfoot><tr style="{_RULE}">{footer}</tr></tfoot>', "</table>"])


def as_csv(table: SideBySide) -> str:
    """The numbers at full precision. Brackets and stars stay out: a spreadsheet reads (0.5) as -0.5."""
    rows: list[Sequence[object]] = [["term", "statistic", *table.headings]]
    rows.append([table.outcomes.title, "", *table.outcomes.cells])
    for term in table.terms:
        rows.append([term.title, "estimate", *(_number(cell) for cell in term.estimates)])
        rows.append([term.title, "std_error", *(_number(cell) for cell in term.errors)])
        rows.append([term.title, "p_value", *term.pvalues])
        if any(term.adjusted):
            rows.append([term.title, "p_adjusted", *(_number(cell) for cell in term.adjusted)])
    for row in (*table.model, *table.statistics):
        rows.append([row.title, "", *(cell.value if isinstance(cell, Numeral) else cell for cell in row.cells)])
    return csv_text(rows)


def as_workbook(table: SideBySide) -> bytes:
    """A sheet that shows what the text shows. Every cell is text, so that none is run or read as a number."""
    import xlsxwriter

    packed, rows = io.BytesIO(), _plain_rows(table)
    top = 1 if table.caption else 0
    # The last row of each block has a rule below it.
    ruled = set(accumulate([1, *map(len, table.blocks)]))
    with xlsxwriter.Workbook(packed, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.hide_gridlines(2)
        if table.caption:
            sheet.write_string(0, 0, escape(table.caption), book.add_format({"bold": True}))
        for column, texts in enumerate(zip(*rows, strict=True)):
            sheet.set_column(column, column, max(map(text_width, texts)) + 3)
            for row, text in enumerate(texts):
                style = {"align": "center" if column else "left", "top": int(row == 0), "bottom": int(row in ruled)}
                sheet.write_string(top + row, column, escape(text), book.add_format(style))
        for row, note in enumerate(table.notes, top + len(rows)):
            sheet.write_string(row, 0, escape(note))
    return packed.getvalue()


def _plain_rows(table: SideBySide) -> list[list[str]]:
    rows = [table.outcomes, *(row for block in table.blocks for row in block)]
    return [["", *table.headings], *([row.title, *(str(cell or "") for cell in row.cells)] for row in rows)]


def _number(cell: Cell) -> float:
    return cell.value if isinstance(cell, Numeral) else math.nan


def _lined_up(cells: Sequence[Cell]) -> list[str]:
    """A column's cells, centred in one width, with its numbers first padded to line up at the point."""
    cells = [Label.of(str(cell)) if isinstance(cell, Numeral) and cell.is_count else cell for cell in cells]
    numerals = [cell for cell in cells if isinstance(cell, Numeral)]
    before = max((len(numeral.before_point) for numeral in numerals), default=0)
    after = max((len(numeral.from_point) for numeral in numerals), default=0)
    texts = [
        cell.before_point.rjust(before) + cell.from_point.ljust(after)
        if isinstance(cell, Numeral)
        else escape(cell or "")
        for cell in cells
    ]
    widest = max(map(text_width, texts))
    gaps = [widest - text_width(text) for text in texts]
    return [" " * (gap // 2) + text + " " * (gap - gap // 2) for text, gap in zip(texts, gaps, strict=True)]


def _html_cell(cell: Cell, tag: str, most_fraction: int) -> str:
    """Cells are set to the right, and a number is padded by the decimals that it lacks."""
    text, padding = escape(str(cell or ""), "html"), float(_HANGING_ROOM)
    if isinstance(cell, Numeral):
        digits = text.rstrip(")]*")
        hanging = text.removeprefix(digits)
        text = digits + (hanging and f'<span style="display: inline-block; width: 0">{hanging}</span>')
        if cell.power is None and not cell.is_count and most_fraction:
            # The point is about half as wide as a digit.
            padding += most_fraction - (len(cell.fraction) or 0.5)
    style = f"text-align: right; white-space: nowrap; padding-left: 1ch; padding-right: {padding:g}ch"
    return f'<{tag} style="{style}">{text}</{tag}>'
