"""What the commands that look into a coefficient share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import Input, ModelOptions, text_option
from fwl.cli.output import PrintedTable, show
from fwl.errors import FwlError, listing

if TYPE_CHECKING:
    from fwl.api.fit import Fit

Term = Annotated[str | None, text_option("TERM", "The term or control. Default: the formula's only term.", "--term")]
Omit = Annotated[str | None, text_option("TERMS", 'Terms and effects to leave out, as in "z + firm".', "--omit")]
Benchmark = Annotated[
    list[str] | None, text_option("TERMS", "What to measure a confounder against. May be repeated.", "--benchmark")
]
Multiples = Annotated[
    str | None, text_option("K,K", "A confounder's strength in benchmarks. Default: 1,2,3.", "--multiples")
]
Label = Annotated[str | None, text_option("COLUMN", "The column that names the rows in plots.", "--label")]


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
    """Print analyses. CSV holds one table, the first, so that it can be read back."""
    from fwl.present.sections import summary_of

    sections = [section for analysis in analyses for section in analysis.sections()]
    tables = [PrintedTable(one.columns, one.title, one.notes, summary_of([one])) for one in sections]
    show(format, data, *(tables[:1] if format == "csv" else tables))
