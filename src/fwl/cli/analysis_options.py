"""What the commands that look into a coefficient share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import Force, Format, FormatOption, Input, ModelOptions, Output, text_option
from fwl.cli.output import PrintedTable, show
from fwl.cli.pictures import check_plot, save_plot
from fwl.data.write import check_table_paths
from fwl.errors import FwlError, listing

if TYPE_CHECKING:
    from fwl.api.fit import Fit
    from fwl.present.sections import Section

Term = Annotated[str | None, text_option("TERM", "The term or control. Default: the formula's only term.", "--term")]
Omit = Annotated[str | None, text_option("TERMS", 'Terms and effects to leave out, as in "z + firm".', "--omit")]
Benchmark = Annotated[
    list[str] | None, text_option("TERMS", "What to measure a confounder against. May be repeated.", "--benchmark")
]
Multiples = Annotated[
    str | None, text_option("K,K", "A confounder's strength in benchmarks. Default: 1,2,3.", "--multiples")
]
Label = Annotated[str | None, text_option("COLUMN", "The column that names the rows.", "--label")]
Plot = Annotated[str | None, text_option("FILE", "Draw the picture to .png, .svg or .pdf.", "--plot")]


@dataclass(frozen=True)
class Destinations:
    """Where a picture, a table of rows and the printed results go."""

    plot: Plot = None
    output: Output = None
    force: Force = False
    format: FormatOption = Format.TABLE

    def check(self) -> None:
        """Refuse, before any long work, a file that could not be written."""

        check_table_paths(self.output, force=self.force)
        check_plot(self.plot, force=self.force)

    def draw(self, draw: Callable[[Any], object], height: float) -> None:
        """Write the picture, if one was asked for."""
        save_plot(draw, self.plot, force=self.force, height=height)

    def show(self, data: Mapping[str, Any], sections: Sequence[Section]) -> None:
        """Print the results, unless the rows have gone to the terminal."""
        if self.output != "-":
            show_tables(self.format, data, sections)


def fit_of(model: ModelOptions, formula: str, data: Input) -> Fit:
    """Run the regression. These commands do not print its summary, so a notice tells of dropped rows."""
    fit = model.fit(formula, data)
    notice_of_dropped(fit.dropped_rows, f"Rows dropped from '{formula}'")
    return fit


def chosen_term(fit: Fit, term: str | None) -> str:
    """`--term`, which may be left out if there is no choice."""
    if term is not None:
        return term
    terms = [row["term"] for row in fit.to_dict()["coefficients"] if row["term"] != "Intercept"]
    if len(terms) != 1:
        choices = f": one of {listing(terms)}" if terms else ""
        raise FwlError(f"Say which coefficient is meant with --term{choices}.")
    return terms[0]


def multiples_of(text: str | None) -> list[float]:
    """`--multiples` as numbers."""
    try:
        return [float(multiple) for multiple in (text or "1,2,3").split(",")]
    except ValueError:
        raise FwlError(f"--multiples takes numbers between commas, as in 0.5,1,2, not '{text}'.") from None


def show_sections(format: str, data: Mapping[str, Any], analyses: Iterable[Any]) -> None:
    """Print analyses."""
    show_tables(format, data, [section for analysis in analyses for section in analysis.sections()])


def show_tables(format: str, data: Mapping[str, Any], sections: Sequence[Section]) -> None:
    """Print sections. CSV holds one table, the first, so that it can be read back."""
    from fwl.present.sections import summary_of

    tables = [
        PrintedTable(one.columns, one.title, one.notes, summary_of([one]) if format == "table" else None)
        for one in (sections[:1] if format == "csv" else sections)
    ]
    show(format, data, *tables)
