"""The first stages and the reduced form of a model with instruments, as regressions in their own right."""

from __future__ import annotations

from dataclasses import replace

from fwl.columns.column import Column
from fwl.errors import FwlError, listing, unknown
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.roles import Roles
from fwl.estimation.variation import has_constant
from fwl.formula.code_text import as_spaced_in
from fwl.formula.spec import Spec, Term
from fwl.formula.variable import Variable
from fwl.models.regress import Regression, infer


def first_stage(regression: Regression, term: str | None) -> Regression:
    """An endogenous column on the exogenous terms and the instruments."""
    columns = regression.design.columns
    by_name = {columns[column].name: column for column in regression.stages.endogenous}
    names = list(by_name)
    if term is None:
        if len(names) != 1:
            raise FwlError(f"Each endogenous term has a first stage of its own. Name one of {listing(names)}.")
        (term,) = names
    if not isinstance(term, str) or as_spaced_in(term, names) not in by_name:
        raise unknown("endogenous term", term, names)
    column = by_name[as_spaced_in(term, names)]
    return _on_instruments(regression, column, _as_variable(columns[column]))


def reduced_form(regression: Regression) -> Regression:
    """The outcome on the exogenous terms and the instruments."""
    return _on_instruments(regression, regression.stages.estimate.outcome_column, regression.spec.outcome)


def _on_instruments(regression: Regression, column: int, outcome: Variable) -> Regression:
    """A column's regression on all the instruments, on a design that has no other columns."""
    spec, roles = regression.spec, regression.roles
    regressors = roles.exogenous + roles.instruments
    positions = list(range(len(regressors)))
    first_control, first_focal = len(roles.constant), len(roles.constant + roles.controls)
    own_roles = Roles(
        constant=positions[:first_control],
        controls=positions[first_control:first_focal],
        focal=positions[first_focal:],
        instruments=[],
        endogenous=[],
        outcome=len(regressors),
    )
    own_spec = replace(spec, outcome=outcome, focal=spec.focal + spec.instruments, endogenous=(), instruments=())
    own_spec = replace(own_spec, formula=_formula_of(own_spec))
    design = regression.design.only([*regressors, column])
    with design.sample.checked():
        model = estimate_with_levels(design, own_roles)
        has_constant(model.estimate)  # this may read rows, which a summary must never need to
        return infer(own_spec, model, regression.estimator)


def _as_variable(column: Column) -> Variable:
    """A column as the outcome of a model. An interaction or a category's level has only its name to go by."""
    if len(column.numbers) == 1 and not column.lookups and column.numbers[0][1] == "":
        return column.numbers[0][0]
    read = (name for variable in column.variables for name in variable.columns)
    return Variable(column.name, tuple(dict.fromkeys(read)))


def _formula_of(spec: Spec) -> str:
    """A model without instruments as one would write it, less its controls."""
    terms = [_written(term) for term in spec.focal]
    formula = f"{_quoted(spec.outcome)} ~ {'' if spec.intercept else '0 + '}{' + '.join(terms)}"
    effects = " + ".join(effect.name for effect in spec.effects)
    return f"{formula} | {effects}" if effects else formula


def _written(term: Term) -> str:
    names = [_quoted(variable) for variable in term.variables]
    return term.name if names == [variable.name for variable in term.variables] else ":".join(names)


def _quoted(variable: Variable) -> str:
    is_bare = variable.columns == (variable.name,)
    return f"`{variable.name}`" if is_bare and not variable.name.isidentifier() else variable.name
