"""Printing results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PrintedTable:
    """A table to print. `text` stands in for it in the default format, and `laid_out` is already in the chosen one."""

    columns: Mapping[str, Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    text: str | None = None
    laid_out: str | None = None


def show(format: str, data: Mapping[str, Any], *tables: PrintedTable) -> None:
    """Print `data` if the format is JSON, and else the tables, with an empty line between them."""
    from fwl.present.formats import escape, render, to_json

    def as_text(table: PrintedTable) -> str:
        if table.laid_out is not None:
            return table.laid_out
        if format == "table" and table.text is not None:
            return "\n".join(map(escape, table.text.rstrip("\n").split("\n")))
        return render(table.columns, format, title=table.title, notes=table.notes)

    print(to_json(data) if format == "json" else "\n\n".join(map(as_text, tables)))
