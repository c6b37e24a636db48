"""`fwl report`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.analysis_options import Benchmark, Label, Multiples, Omit, Term, chosen_term, fit_of, multiples_of
from fwl.cli.failures import notice
from fwl.cli.options import Force, Formula, Input, Level, ModelOptions, text_option

By = Annotated[
    str | None, text_option("COLUMN", "The groups for weights and influence. Default: the clusters.", "--by")
]


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    term: Term = None,
    output: Annotated[str, text_option("FILE", "The page. Default: report.html.", "-o", "--output")] = "report.html",
    omit: Omit = None,
    benchmark: Benchmark = None,
    multiples: Multiples = None,
    by: By = None,
    label: Label = None,
    level: Level = 0.95,
    force: Force = False,
) -> None:
    """Write one self-contained HTML page on where a coefficient comes from.

    \b
    Example:
      fwl report panel.csv "y ~ x + z | firm + year" --term x --cluster firm -o report.html
    """
    from fwl.present.report.write import check_report_path

    check_report_path(output, force)
    strengths = multiples_of(multiples)
    fit = fit_of(model, formula, data)
    term, benchmark = chosen_term(fit, term), benchmark or None
    fit.report(
        term, output, omit=omit, benchmark=benchmark, multiples=strengths, level=level, by=by, label=label, force=force
    )
    notice(f"Wrote {output}")
