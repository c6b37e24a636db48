"""`fwl weights`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any

from fwl.cli.analysis_options import Destinations, Term, chosen_term, fit_of
from fwl.cli.options import Format, Formula, Input, ModelOptions, refuse_without, text_option
from fwl.data.write import write_beside

By = Annotated[str | None, text_option("COLUMN", 'Compare the two samples by a column, or by "a + b".', "--by")]
Bins = Annotated[int | None, text_option("N", "Pool the numbers of --by into this many bins.", "--bins")]
Means = Annotated[str | None, text_option("COLUMNS", 'Compare the means of columns, as in "age + size".', "--means")]


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    term: Term = None,
    by: By = None,
    bins: Bins = None,
    means: Means = None,
    *,
    to: Destinations,
) -> None:
    """Show whose effects a coefficient averages, and any negative weights.

    \b
    Examples:
      fwl weights panel.csv "y ~ treated | state + year" --plot cells.png
      fwl weights panel.csv "y ~ x + z | firm" --term x --by industry -o weights.csv

    -o writes the input's rows with implied_weight and effective_share. --unit and --time name the cells of a
    treatment of 0 and 1, if the absorbed effects do not.
    """
    from fwl.analysis.effective_sample import group_shares, sample_means
    from fwl.present import drivers as words
    from fwl.present.formats import records_of
    from fwl.present.plots import drivers as plots

    if by is None:
        refuse_without("--by", bins=bins)
    to.check()
    cells = {} if _reads_time(model, formula) else {"unit": model.unit, "time": model.time}
    fit = fit_of(replace(model, unit=None, time=None) if cells else model, formula, data)
    weights = fit.implied_weights(chosen_term(fit, term), **cells)
    about: dict[str, Any] = weights.to_dict()
    sections = weights.sections()
    if means is not None:
        sections.insert(0, words.means_section(weights.term, sample_means(weights, means)))
        about["means"] = records_of(sections[0].columns)
    shares = None if by is None else group_shares(weights, by, bins)
    if shares is not None:
        whole = to.format in (Format.CSV, Format.JSON)
        sections.insert(0, words.shares_section(weights.term, shares, None if whole else words.SHOWN_ROWS))
        about |= {"by": shares.name, "groups": records_of(sections[0].columns)}
    if shares is not None:
        to.draw(lambda ax: plots.draw_shares(ax, weights.term, shares), plots.shares_height(shares))
    else:
        to.draw(weights.plot, plots.WEIGHTS_HEIGHT)
    if to.output is not None:
        write_beside(data.file, weights.row_batches(), to.output, force=to.force, used=list(weights.sample.rules.needs))
    to.show(about, sections)


def _reads_time(model: ModelOptions, formula: str) -> bool:
    """Whether the fit itself has a use for --unit and --time. It then lends them to the cells."""
    return model.has_lags(formula) or not (model.vcov or "iid").lower().startswith(("iid", "hc", "cr"))
