"""`fwl binscatter`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.analysis_options import Plot, Term, chosen_term, fit_of
from fwl.cli.options import Force, Format, FormatOption, Formula, Input, Level, ModelOptions, text_option
from fwl.cli.output import PrintedTable, show
from fwl.cli.pictures import check_plot, save_plot
from fwl.errors import FwlError

Bins = Annotated[
    str | None, text_option("N|EDGES", "How many bins, or their edges as in 0,10,25. Default: 20.", "--bins")
]


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    term: Term = None,
    bins: Bins = None,
    level: Level = 0.95,
    plot: Plot = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show the outcome by bins of one term, net of the rest of the model.

    \b
    Examples:
      fwl binscatter data.csv "y ~ x + z | firm" --term x --plot bins.png
      fwl binscatter data.csv "wage ~ age" --bins 18,25,35,50,65 --format csv
    """

    check_plot(plot, force=force)
    count_or_edges = _bins_of("20" if bins is None else bins)
    fit = fit_of(model, formula, data)
    binned = fit.binscatter(chosen_term(fit, term), count_or_edges, level=level)
    save_plot(binned.plot, plot, force=force)
    (section,) = binned.sections()
    show(
        format,
        binned.to_dict(),
        PrintedTable(binned.columns_of_table(), section.title, section.notes, binned.summary()),
    )


def _bins_of(text: str) -> int | list[float]:
    try:
        return [float(edge) for edge in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise FwlError(f"--bins takes a count, or edges between commas as in 0,10,25, not '{text}'.") from None
