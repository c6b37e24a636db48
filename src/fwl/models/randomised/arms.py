"""The arms of an experiment, and which of them is the control."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from numbers import Number
from typing import Any

import numpy as np

from fwl.columns.contrasts import named_base
from fwl.columns.level_values import as_whole, label_of
from fwl.data.raw import kind_of, sort_order
from fwl.errors import BadValues, FwlError, NotEstimable, listing
from fwl.formula.variable import NO_OPTIONS, Variable
from fwl.sample.labels import own_names
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

MOST_ARMS = 100
# Numbers with more distinct values than this are a dose, unless C() says that they are arms.
_MOST_NUMBERED_ARMS = 10
# Words that mark the control arm, wherever it comes in the order. The first that occurs counts.
_CONTROL_WORDS = (
    *("control", "ctrl", "ctl", "placebo", "holdout", "untreated", "comparison", "baseline"),
    *("none", "no", "not", "old", "original", "0"),
)


@dataclass(frozen=True, eq=False)
class Arms:
    """The arms, with the control first and the others in order."""

    name: str  # of the treatment
    labels: list[Any]
    codes: np.ndarray  # each sample row's arm

    @property
    def size(self) -> int:
        """The number of arms."""
        return len(self.labels)

    @property
    def terms(self) -> list[str]:
        """What each effect is called: as in a regression on the treatment."""
        if [str(label).lower() for label in self.labels] in (["0", "1"], ["false", "true"]):
            return [self.name]
        return [f"{self.name}[T.{label_of(label)}]" for label in self.labels[1:]]


def find_arms(sample: Sample, treatment: Variable, control: Any) -> Arms:
    """The arms in a sample. `control` is the label of the control arm, if the user gave it."""
    (levels,) = sample.levels([(treatment.plain,)])
    _refuse_doses(treatment, levels)
    labels = list(map(as_whole, own_names(sample.source, levels)))
    if len(labels) == 1:
        raise NotEstimable(f"'{treatment.name}' is {labels[0]} in every row used, so there is no arm to compare with.")
    order = sort_order(levels.labels[0]).tolist()
    first = _control_code(treatment, levels, labels, order, control)
    order = [first, *(code for code in order if code != first)]
    codes = sample.partition().codes(levels).view(np.int32)
    if order != sorted(order):
        codes = np.argsort(order).astype(np.int32).take(codes)
    return Arms(treatment.plain.name, [labels[code] for code in order], codes)


def _refuse_doses(treatment: Variable, levels: Levels) -> None:
    name = treatment.name
    if treatment.contrasts is None and kind_of(levels.labels[0]) == "number" and levels.size > _MOST_NUMBERED_ARMS:
        raise BadValues(
            f"The treatment '{name}', which is the first term after the ~, has {levels.size:,} distinct numbers, and "
            f"experiment compares arms. If each number is an arm, write C({name}). For the slope on a dose, use "
            "fwl.regress with vcov='hc2'.",
            column=name,
        )
    if levels.size > MOST_ARMS:
        raise BadValues(f"The treatment '{name}' has {levels.size:,} arms, and the limit is {MOST_ARMS}.", column=name)


def _named_code(treatment: Variable, labels: list[Any], order: list[int], control: Any) -> int:
    """The arm whose label was given, as a value or as it is printed."""
    by_value = isinstance(control, Number | np.bool_ | np.datetime64 | date)
    for code, label in enumerate(labels):
        if str(control) in (str(label), label_of(label)) or (by_value and label == control):
            return code
    known = listing(label_of(labels[code]) for code in order)
    raise FwlError(
        f"The control arm {control!r} is not among the arms of '{treatment.plain.name}', which are "
        f"{known}. Name one of those; what to adjust for goes in covariates=."
    )


def _control_code(treatment: Variable, levels: Levels, labels: list[Any], order: list[int], control: Any) -> int:
    """The arm that was named, or else one whose label says that it is the control, or else the first."""
    if control is None and treatment.by_level is not None:
        control = next(iter(treatment.by_level.bases), None)
    if control is not None:
        return _named_code(treatment, labels, order, control)
    typed_base = treatment.by_level is None and treatment.contrasts not in (None, NO_OPTIONS)
    if typed_base and (base := named_base(treatment, levels)) is not None:
        return base
    words = [re.split(r"[\s_-]+", label_of(label).lower()) for label in labels]
    for wanted in _CONTROL_WORDS:
        marked = [code for code in order if wanted in words[code]]
        if marked:
            return min(marked, key=lambda code: len(words[code]))
    return order[0]
