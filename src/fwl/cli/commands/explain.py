"""`fwl explain`."""

from __future__ import annotations

from typing import Annotated, Any

from fwl.cli.analysis_options import (
    Benchmark,
    Label,
    Multiples,
    Omit,
    Term,
    chosen_term,
    fit_of,
    multiples_of,
    show_sections,
)
from fwl.cli.options import Force, Format, FormatOption, Formula, Input, ModelOptions, refuse_without, text_option
from fwl.cli.pictures import check_plot

Plot = Annotated[str | None, text_option("FILE", "Draw the two pictures to .png, .svg or .pdf.", "--plot")]


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    term: Term = None,
    omit: Omit = None,
    benchmark: Benchmark = None,
    multiples: Multiples = None,
    plot: Plot = None,
    label: Label = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show where one coefficient comes from, and how the usual shortcuts miss it.

    \b
    Examples:
      fwl explain data.csv "y ~ x + z" --term x --plot routes.png
      fwl explain panel.csv "y ~ x + z | firm" --term x --omit "z + firm" --benchmark z

    --omit adds the omitted-variable bias, and --benchmark the sensitivity to an unobserved confounder.
    """
    from fwl.present.plots.canvas import new_figure, save_picture

    if plot is None:
        refuse_without("--plot", label=label)
    check_plot(plot, force=force)
    if not benchmark:
        refuse_without("--benchmark", multiples=multiples)
    strengths = multiples_of(multiples)
    fit = fit_of(model, formula, data)
    term = chosen_term(fit, term)
    explanation = fit.explain(term)
    more: dict[str, Any] = {}
    if omit:
        more["omitted_bias"] = fit.omitted_bias(term, omit)
    if benchmark:
        more["sensitivity"] = fit.sensitivity(term, benchmark, strengths)
    if plot is not None:
        save_picture(explanation.plot(label=label, figure=new_figure(10.0, 4.2, managed=False)), plot, force)
    about = fit.to_dict() | explanation.to_dict() | {name: one.to_dict() for name, one in more.items()}
    show_sections(format, about, [explanation, *more.values()])
