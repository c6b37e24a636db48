"""A table as LaTeX that needs only the package booktabs."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import groupby

from fwl.present.formats import escape
from fwl.present.tables.numbers import Numeral
from fwl.present.tables.side_by_side import Cell, SideBySide, TableRow
from fwl.present.term_names import Label

# Stars, brackets and signs hang outside their number, in the space between the columns.
_COLUMN = r"@{\hspace{2.5em}}c"
_LAST_MARGIN = r"@{\hspace{1.4em}}"
# A note is broken into lines no wider than the table, counting this many letters for each space between columns.
_GAP_LETTERS = 5
_NOTE_LETTERS_PER_LETTER = 1.15  # notes are in smaller type
_LEAST_NOTE_LETTERS = 45


def as_latex(table: SideBySide) -> str:
    """A `tabular`, inside a floating `table` if there is a caption."""
    rows = [row for block in table.blocks for row in block]
    widths = [_widest(cells) for cells in _by_column(rows, len(table.headings))]

    def line(row: TableRow) -> str:
        cells = (_cell(cell, *width) for cell, width in zip(row.cells, widths, strict=True))
        return " & ".join([row.title.latex, *cells]) + r" \\"

    lines = [rf"\begin{{tabular}}{{l*{{{len(widths)}}}{{{_COLUMN}}}{_LAST_MARGIN}}}", r"\toprule"]
    lines += _outcome_lines(table.outcomes.cells)
    lines.append(line(TableRow(Label.of(""), table.headings)))
    if table.terms:
        lines.append(r"\midrule")
        lines.append("\n\\addlinespace\n".join("\n".join(map(line, term.rows)) for term in table.terms))
    for block in filter(None, (table.model, table.statistics)):
        lines += [r"\midrule", *map(line, block)]
    lines += [r"\bottomrule", *_note_lines(table, rows), r"\end{tabular}"]
    if not table.caption and not table.anchor:
        return "\n".join(lines)
    opening = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escape(table.caption, 'latex')}}}"]
    if table.anchor:
        opening.append(rf"\label{{{table.anchor}}}")
    return "\n".join([*opening, r"\smallskip", *lines, r"\end{table}"])


def _by_column(rows: Sequence[TableRow], count: int) -> list[list[Cell]]:
    return [[row.cells[column] for row in rows] for column in range(count)]


def _lines_up(numeral: Numeral) -> bool:
    return not numeral.is_count and numeral.power is None and numeral.whole[0].isdigit()


def _widest(cells: Sequence[Cell]) -> tuple[str, str]:
    """The longest digits before the point, and from it on."""
    numerals = [cell for cell in cells if isinstance(cell, Numeral) and _lines_up(cell)]
    whole = max((numeral.whole for numeral in numerals), key=len, default="")
    fraction = max((numeral.fraction for numeral in numerals), key=len, default="")
    return whole, fraction


def _cell(cell: Cell, widest_whole: str, widest_fraction: str) -> str:
    """Numbers are padded to one width, so that their points line up in a centred column."""
    if not isinstance(cell, Numeral):
        return "" if cell is None else cell.latex
    before = cell.brackets[:1] + ("$-$" if cell.negative else "")
    after = cell.brackets[1:] + (f"$^{{{'*' * cell.stars}}}$" if cell.stars else "")
    digits = escape(cell.whole + cell.fraction, "latex")
    if cell.power is not None:
        digits += rf"${{\times}}10^{{{cell.power}}}$"
    text = _wrapped("llap", before) + digits + _wrapped("rlap", after)
    if not _lines_up(cell):
        return text
    # A comma is narrower than a digit, so the padding has those that the number lacks.
    commas = widest_whole.count(",") - cell.whole.count(",")
    left = "0" * (len(widest_whole) - len(cell.whole) - commas) + "," * commas
    right = ("." + "0" * len(widest_fraction))[len(cell.fraction) : len(widest_fraction)]
    return _wrapped("phantom", left) + text + _wrapped("phantom", right)


def _wrapped(command: str, text: str) -> str:
    return rf"\{command}{{{text}}}" if text else ""


def _outcome_lines(outcomes: Sequence[Cell]) -> list[str]:
    """Each outcome once, over the run of columns that share it."""
    if not any(outcomes):
        return []
    cells, rules, first = [""], [], 2
    for outcome, run in groupby(outcomes):
        span, text = len(list(run)), _cell(outcome, "", "")
        # Where a span ends the row, it keeps the last margin; otherwise, the space before the next column.
        margin = _LAST_MARGIN if first + span - 2 == len(outcomes) else _COLUMN.removesuffix("c")
        cells.append(text if span == 1 else rf"\multicolumn{{{span}}}{{c{margin}}}{{{text}}}")
        rules.append(rf"\cmidrule(r{{1.4em}}){{{first}-{first + span - 1}}}")
        first += span
    return [" & ".join(cells) + r" \\", " ".join(rules)]


def _note_lines(table: SideBySide, rows: Sequence[TableRow]) -> list[str]:
    letters = max((len(row.title) for row in rows), default=0)
    for heading, cells in zip(table.headings, _by_column(rows, len(table.headings)), strict=True):
        letters += _GAP_LETTERS + max(len(str(cell or "").strip("([*])")) for cell in (heading, *cells))
    width = max(int(letters * _NOTE_LETTERS_PER_LETTER), _LEAST_NOTE_LETTERS)
    lines = (line for note in table.notes for line in textwrap.wrap(note, width, break_long_words=False))
    span = len(table.headings) + 1
    return [rf"\multicolumn{{{span}}}{{l}}{{\footnotesize {escape(line, 'latex')}}} \\" for line in lines]
