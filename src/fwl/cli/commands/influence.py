"""`fwl influence`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.analysis_options import Destinations, Label, Term, chosen_term, fit_of
from fwl.cli.options import Format, Formula, Input, ModelOptions, refuse_without, text_option
from fwl.cli.parameters import Option
from fwl.data.write import write_table

By = Annotated[str | None, text_option("COLUMN", 'Leave out the groups of a column, or of "a + b", not rows.', "--by")]
Overturn = Annotated[
    bool, Option("--overturn", help="Search for a few whose removal changes the sign or the significance.")
]
Alpha = Annotated[float | None, text_option("P", "The size of the test, for --overturn. Default: 0.05.", "--alpha")]
Most = Annotated[
    float | None, text_option("N|SHARE", "The most that --overturn may remove. Default: 0.1, a tenth.", "--most")
]


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    term: Term = None,
    by: By = None,
    label: Label = None,
    overturn: Overturn = False,
    alpha: Alpha = None,
    most: Most = None,
    *,
    to: Destinations,
) -> None:
    """Give the exact coefficient without each row or group, and search for a few that overturn it.

    \b
    Examples:
      fwl influence panel.csv "y ~ x | state + year" --cluster state --by state --overturn
      fwl influence panel.csv "y ~ x + z | firm" --term x --label "firm + year" -o rows.csv

    It prints those that matter most. -o and --format csv hold every row or group.
    """
    from fwl.present.drivers import influence_sections
    from fwl.present.exports import labelled_table
    from fwl.present.plots.drivers import influence_height

    if not overturn:
        refuse_without("--overturn", alpha=alpha, most=most)
    to.check()
    fit = fit_of(model, formula, data)
    found = fit.influence(chosen_term(fit, term), by, label=label)
    sections = (
        influence_sections(found, found.cases.count) if to.format == Format.CSV and not overturn else found.sections()
    )
    about = found.to_dict() if to.format == Format.JSON else {}
    if overturn:
        limits = {"alpha": alpha, "most": int(most) if most is not None and most.is_integer() else most}
        search = found.overturn(None, **{name: value for name, value in limits.items() if value is not None})
        sections, about["overturn"] = search.sections() + sections, search.to_dict()
    to.draw(found.plot, influence_height(found))
    if to.output is not None:
        order = found.cases.in_order
        write_table([labelled_table(found.cases.label_columns(order), found.figures(order))], to.output, force=to.force)
    to.show(about, sections)
