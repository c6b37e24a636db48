"""What becomes of each of a fit's regressors when bins take the place of one variable."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fwl.analysis.binned.functions import computed_from
from fwl.checks import described
from fwl.columns.column import Column, Product
from fwl.errors import FwlError, unknown
from fwl.formula.variable import Variable, column
from fwl.models.regress import Regression

# A value from another period is no function of this period's, though it comes from the same column.
_SHIFT = re.compile(r"\b(?:lag|lead|diff)\(")


@dataclass(frozen=True)
class CurveColumn:
    """A regressor that moves with the binned variable: a function of it, perhaps times something else."""

    position: int  # in the fit's design
    whole: Column
    function: Column
    moderator: Column | None


def binned_variable(regression: Regression, name: str) -> Variable:
    """A numeric variable of the fit's regressors, or a column of the data that one of them is made from."""
    if not isinstance(name, str):
        raise FwlError(f"Name one numeric term as text, not {described(name)}.")
    design = regression.design
    regressors = [design.columns[position] for position in regression.roles.exogenous]
    known = {one: column(one) for each in regressors for variable in each.variables for one in variable.columns}
    known |= {variable.name: variable for each in regressors for variable, suffix in each.numbers if not suffix}
    for key, variable in known.items():
        # formulaic respaces code: I(x**2) is reported as I(x ** 2).
        if name.strip("`") == key or (variable.code and name.replace(" ", "") == key.replace(" ", "")):
            return variable
    if any(name == variable.name for effect in design.effects for variable in effect.variables):
        raise FwlError(f"'{name}' is absorbed, so nothing of it is left to bin. Make it a term of the formula.")
    raise unknown("numeric term or control", name, known)


def split_regressors(regression: Regression, x: Variable) -> tuple[list[Column], list[CurveColumn]]:
    """The fit's regressors that can be held fixed while x moves, less the constant, and those that cannot."""
    design = regression.design
    for effect in design.effects:
        if any(_is_function(slope, x) for slope in effect.slopes):
            raise FwlError(
                f"'{effect.name}' gives each level a slope of its own on '{x.name}', so there is no one curve to draw. "
                "Fit the model without that slope."
            )
    kept = [position for position in regression.estimate.regressors if position not in design.constant]
    variables = {variable for position in kept for variable in design.columns[position].variables}
    functions = {variable for variable in variables if _is_function(variable, x)}
    numeric = {variable for position in kept for variable, suffix in design.columns[position].numbers if not suffix}
    if functions:
        functions |= computed_from(design.sample, x, list(numeric - functions))
    _refuse_entangled(variables, functions, x)
    held, curve = [], []
    for position in kept:
        regressor = design.columns[position]
        if functions.intersection(regressor.variables):
            curve.append(_factored(position, regressor, functions, x))
        else:
            held.append(regressor)
    if not curve:
        reason = regression.model.dropped.get(x.name)
        cause = f"it is {reason}" if reason else "no term with a coefficient is a function of it alone"
        raise FwlError(f"The fit has no curve in '{x.name}': {cause}. Bin by a term that has a coefficient.")
    return held, curve


def _code(variable: Variable) -> str:
    return variable.code or f"_column({variable.columns[0]!r})"


def _is_function(variable: Variable, x: Variable) -> bool:
    """Whether a variable reads the data only through x."""
    if variable.plain == x:
        return True
    same_periods = len(_SHIFT.findall(variable.name)) == len(_SHIFT.findall(x.name))
    return same_periods and "_column(" not in _code(variable).replace(_code(x), "") and _code(x) in _code(variable)


def _refuse_entangled(variables: set[Variable], functions: set[Variable], x: Variable) -> None:
    """Refuse a variable that must change with x, as `I(x*z)` must if z stays, but whose part in x is not known."""
    for variable in sorted(variables - functions, key=lambda variable: variable.name):
        if _SHIFT.search(variable.name + x.name) or set(x.columns) - set(variable.columns):
            continue
        # A ratio such as I(book / x) can stay as it is, since nothing else pins `book` down.
        pinned = {*x.columns, *(other.columns[0] for other in variables if len(other.columns) == 1)}
        if pinned.issuperset(variable.columns):
            way_out = f"Bin by '{x.columns[0]}'." if len(variable.columns) == 1 else "Write an interaction as in x:z."
            raise FwlError(f"'{variable.name}' cannot be held fixed while '{x.name}' moves. {way_out}")


def _factored(position: int, regressor: Column, functions: set[Variable], x: Variable) -> CurveColumn:
    """A regressor as the product of its factors that are `functions` of x and of the others."""
    if functions.issuperset(regressor.variables):
        return CurveColumn(position, regressor, function=regressor, moderator=None)
    if any(len({variable in functions for variable in levels.key}) > 1 for levels, _ in regressor.lookups):
        raise FwlError(f"'{regressor.name}' cannot be held fixed while '{x.name}' moves. Write it as in C(x):C(g).")

    def factors(*, of_x: bool) -> Column:
        numbers = tuple(number for number in regressor.numbers if (number[0] in functions) == of_x)
        lookups = tuple(lookup for lookup in regressor.lookups if (lookup[0].key[0] in functions) == of_x)
        return Product(regressor.name, numbers=numbers, lookups=lookups)

    return CurveColumn(position, regressor, function=factors(of_x=True), moderator=factors(of_x=False))
