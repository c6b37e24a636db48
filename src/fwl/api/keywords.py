"""What fixest, pyfixest and statsmodels call our arguments, for the message when one of those names is used."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_PANEL = "Write unit='firm', time='year'."
_WHERE = 'Write where="year > 2003".'
_ADVICE = {
    **dict.fromkeys(["panel.id", "panel_id", "panel", "id", "entity"], _PANEL),
    **dict.fromkeys(["panel.time.step", "panel_time_step", "time.step", "delta", "freq"], "Write time_step=."),
    **dict.fromkeys(["subset", "query", "filter", "if", "if_"], _WHERE),
    "split": "Use fwl.regress_many(..., split=).",
    "fsplit": "Use fwl.regress_many(..., split=, full_sample=True).",
    "fml": "Write formula=.",
    "weights_type": "Write weight_kind='analytic' or 'frequency'.",
    "fixef_rm": "Write singletons='drop' or 'keep'.",
}


def knowing_other_names(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with advice added to Python's error for a keyword that another tool has."""
    foreign = _ADVICE.keys() - inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> T:
        for name in keywords.keys() & foreign:
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument '{name}'. {_ADVICE[name]}")
        return function(*args, **keywords)

    return checked
