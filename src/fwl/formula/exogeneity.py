"""What may not pass for exogenous, since it is made from the outcome or from a term whose effect is sought."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product

from fwl.errors import FwlError
from fwl.formula.spec import Spec, Term
from fwl.formula.variable import Variable

_IF_EXOGENOUS = "If it is exogenous all the same, compute it as a column beforehand."


def refuse_hidden_endogeneity(spec: Spec) -> None:
    """Refuse a term, control, instrument or effect that reads all the columns of an endogenous term or the outcome.

    Reading only some is sound: `m` beside `[d:m ~ z:m]`, or `b` as the instrument for `I(a - b)`. A column in
    another period is another column.
    """
    for source in (*spec.endogenous, Term((spec.outcome,))):
        is_outcome = source not in spec.endogenous
        cause = f"is made from the {'outcome' if is_outcome else 'endogenous term'} '{source.name}'"
        for term in (*spec.focal, *spec.controls):
            if _is_made_from(term.variables, source):
                advice = "Remove it" if is_outcome else f"Instrument it too: {_completed_stage(spec, source, term)}"
                raise FwlError(f"'{term.name}' {cause}, so it is endogenous as well. {advice}. {_IF_EXOGENOUS}")
        for term in spec.instruments:
            if _is_made_from(term.variables, source):
                raise FwlError(f"The instrument '{term.name}' {cause}, so it is endogenous as well. {_IF_EXOGENOUS}")
        for effect in spec.effects:
            if _is_made_from(effect.variables, source):
                raise FwlError(f"The effect '{effect.name}' {cause}, so it is endogenous as well. {_IF_EXOGENOUS}")


def refuse_derived_candidates(spec: Spec, candidates: Sequence[Term]) -> None:
    """Refuse a candidate control that reads all the columns of the outcome or of a reported term.

    What a term is computed from may be a control, as `age` is for `I(age >= 65)`.
    """
    terms = [
        term for term in spec.focal + spec.endogenous if all(one.code is None or one.lag for one in term.variables)
    ]
    sources = (Term((spec.outcome,)), *terms)
    names = {name for source in sources for variable in source.variables for name in variable.columns}
    suspects = [term for term in candidates if any(not names.isdisjoint(one.columns) for one in term.variables)]
    for term, source in product(suspects, sources):
        if not _is_made_from(term.variables, source):
            continue
        if source is sources[0]:
            raise FwlError(f"The candidate '{term.name}' is made from the outcome '{source.name}'. Remove it.")
        raise FwlError(
            f"The candidate '{term.name}' is made from the term '{source.name}', whose coefficient would mean "
            f"something else whenever a lasso chose it. Remove it, or put it in the formula. If '{source.name}' is "
            "only a control, move that to keep=."
        )


def _is_made_from(variables: Iterable[Variable], source: Term) -> bool:
    return _columns(variables) >= _columns(source.variables)


def _columns(variables: Iterable[Variable]) -> set[tuple[str, int]]:
    return {dated for variable in variables for dated in variable.dated_columns}


def _completed_stage(spec: Spec, source: Term, term: Term) -> str:
    """The block of instruments with `term` among the endogenous terms, as the user would write it."""
    if set(source.variables) <= set(term.variables):
        others = tuple(variable for variable in term.variables if variable not in source.variables)
        added = [Term(instrument.variables + others).name for instrument in spec.instruments]
    else:
        added = ["..."]
    endogenous = " + ".join(one.name for one in (*spec.endogenous, term))
    instruments = " + ".join(dict.fromkeys([*(one.name for one in spec.instruments), *added]))
    return f"[{endogenous} ~ {instruments}]"
