"""What other tools call our arguments, for the message when one of those names is used."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_PANEL = ("panel.id", "panel_id", "panel", "id", "entity")
_LEARNERS = ("learners", "ml_l", "ml_m", "ml_r", "ml_g", "model_y", "model_t", "model_z", "discrete_treatment")
# Another tool's names, the argument that a function must have for the advice to apply, and the advice.
_ADVICE = [
    (_PANEL, "by", "Write by='firm', time='year'."),
    (_PANEL, "unit", "Write unit='firm', time='year'."),
    (("panel.time.step", "panel_time_step", "time.step", "delta", "freq"), "time_step", "Write time_step=."),
    (("subset", "query", "filter", "if", "if_"), "where", 'Write where="year > 2003".'),
    (("split",), "singletons", "Use fwl.regress_many(..., split=)."),
    (("fsplit",), "singletons", "Use fwl.regress_many(..., split=, full_sample=True)."),
    (("fml",), "formula", "Write formula=."),
    (("weights_type",), "weight_kind", "Write weight_kind='analytic' or 'frequency'."),
    (("fixef_rm",), "singletons", "Write singletons='drop' or 'keep'."),
    (("clusters",), "cluster", "Write cluster=."),
    (("se_type",), "vcov", "Write vcov=, as in vcov='hc2'."),
    (("blocks",), "strata", "Write strata=."),
    (("n_folds", "cv", "kfolds", "n_splits"), "folds", "Write folds=5."),
    (("foldvar", "smpls"), "folds", "Write folds='column'."),
    (("n_rep", "reps", "mc_iters"), "repeats", "Write repeats=."),
    (("random_state",), "seed", "Write seed=."),
    (("n_jobs", "n_jobs_cv"), "threads", "Write threads=."),
    (("x_cols", "X", "W"), "learner", "Write controls=."),
    (("fcluster", "cluster_cols", "groups"), "learner", "Write cluster=, which the folds respect too."),
    (("z_cols", "Z"), "learner", "Write instruments in the formula, as in 'y ~ [d ~ z]'."),
    (_LEARNERS, "learner", "Write learner=, or one for each column: learner={'y': ..., 'd': ...}."),
    (("condition1",), "control", "Write control=."),
    (("partial", "pnotpen", "aset", "I3"), "keep", "Write keep= for controls that must stay."),
    (("candidates", "x"), "keep", "Write controls= for the candidates."),
    (("fe",), "keep", "Write absorbed effects after a bar, as in 'y ~ d | firm'."),
    (("robust",), "keep", "The standard errors and the penalty are robust by default."),
]


def knowing_other_names(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with advice added to Python's error for a keyword that another tool has."""
    own = inspect.signature(function).parameters
    advice = {name: text for names, ours, text in _ADVICE if ours in own for name in names if name not in own}

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> T:
        for name in keywords.keys() & advice.keys():
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument '{name}'. {advice[name]}")
        return function(*args, **keywords)

    return checked
