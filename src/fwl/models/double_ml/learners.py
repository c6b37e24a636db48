"""The argument `learner`: a built-in learner's name, a scikit-learn estimator, or a dict of these by column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fwl.checks import described, require_extra
from fwl.columns.column import Column
from fwl.errors import FwlError, listing
from fwl.formula.code_text import as_spaced_in

BUILT_IN = ("lasso", "ridge", "ols")

# One of `BUILT_IN`, or an object with `fit` and `predict`.
Learner = Any


def checked_learner(learner: Any) -> Learner | dict[str, Learner]:
    """The argument, with each name in lower case."""
    if isinstance(learner, Mapping):
        return {str(name): _checked(one) for name, one in learner.items()}
    return _checked(learner)


def _checked(learner: Any) -> Learner:
    if isinstance(learner, type):
        raise FwlError(f"learner must be an estimator, not its class. Write {learner.__name__}().")
    if isinstance(learner, str) and learner.lower() in BUILT_IN:
        learner = learner.lower()
    elif not (hasattr(type(learner), "fit") and hasattr(type(learner), "predict")):
        raise FwlError(
            f"learner must be {listing(BUILT_IN)}, a scikit-learn estimator such as RandomForestRegressor(), or a dict "
            f"of these by column, not {described(learner)}."
        )
    if learner not in ("ridge", "ols"):
        require_extra("ml", needed_by=f"The learner {learner_name(learner)}")
    return learner


def learners_of(learner: Learner | dict[str, Learner], targets: Sequence[Column]) -> list[Learner]:
    """The learner of each target. A dict may name a column, or a term for all its columns."""
    if not isinstance(learner, dict):
        return [learner] * len(targets)
    spellings = [[one.name for one in (target, target.term) if one] for target in targets]
    known = [name for own in spellings for name in own]
    given = {as_spaced_in(name, known): name for name in learner}
    advice = f"Give one for each of {listing(target.name for target in targets)}."
    if stray := [name for key, name in given.items() if key not in known]:
        raise FwlError(f"learner names {listing(stray)}, which is not the outcome, a term or an instrument. {advice}")
    keys = [next((key for key in own if key in given), None) for own in spellings]
    if None in keys:
        raise FwlError(f"learner has no entry for '{targets[keys.index(None)].name}'. {advice}")
    return [learner[given[key]] for key in keys if key]


def learner_name(learner: Learner) -> str:
    """What a summary calls it."""
    if isinstance(learner, str):
        return learner
    steps = getattr(learner, "steps", None)
    return f"pipeline to {learner_name(steps[-1][1])}" if steps else type(learner).__name__
