"""The rows of statistics at the foot of a table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from fwl.checks import name_list
from fwl.errors import unknown
from fwl.present.tables.column import TableColumn
from fwl.present.tables.numbers import LARGEST_PLAIN, Numeral, Rounding, count, fixed

TITLES = {
    "nobs": "Observations",
    "periods": "Periods",
    "clusters": "Clusters",
    "selected": "Chosen controls",
    "candidates": "Candidates",
    "df_resid": "Residual df",
    "mean": "Mean of outcome",
    "control_mean": "Mean of control arm",
    "variance_saved": "Variance saved",
    "r2": "R²",
    "mean_r2": "Mean R²",
    "r2_adjusted": "Adjusted R²",
    "r2_within": "Within R²",
    "pseudo_r2": "Pseudo R²",
    "learner_r2": "Out-of-fold R²",
    "rmse": "RMSE",
    "rss": "Residual sum of squares",
    "loglik": "Log likelihood",
    "deviance": "Deviance",
    "first_stage_f": "First-stage F",
    "effective_f": "Effective F",
    "conditional_f": "Conditional F",
}
_USUAL = (
    "selected",
    "candidates",
    "nobs",
    "periods",
    "r2",
    "mean_r2",
    "r2_within",
    "pseudo_r2",
    "loglik",
    "first_stage_f",
    "conditional_f",
)
_COUNTS = {"selected", "candidates", "nobs", "periods", "clusters", "df_resid"}
_F_STATISTICS = {"first_stage_f", "effective_f", "conditional_f"}
# As fixest, Stata, pyfixest and maketables spell them.
_SPELLINGS = {
    "nobs": ("n", "obs", "observations"),
    "clusters": ("n_clust", "n_clusters", "g"),
    "mean": ("my", "ymean", "y_mean", "mean_y", "outcome_mean", "mean_outcome", "depvar_mean"),
    "r2_adjusted": ("ar2", "r2_a", "adj_r2", "r2_adj"),
    "r2_within": ("wr2", "within_r2"),
    "pseudo_r2": ("pr2", "r2_p"),
    "loglik": ("ll",),
    "first_stage_f": ("ivf", "ivwald", "widstat", "first_stage"),
}
_NAME_OF = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def chosen_statistics(stats: Any, columns: Sequence[TableColumn]) -> list[str]:
    """The statistics that the argument `stats` names, in its order."""
    if stats is None:
        return list(_USUAL)
    if isinstance(stats, str):
        stats = stats.replace(",", " ").replace("+", " ").split()
    known = [*TITLES, *(name for column in columns for name in column.statistics)]
    names = []
    for typed in name_list(stats, "stats", allow_empty=True):
        name = typed if typed in known else _NAME_OF.get(typed.lower(), typed.lower())
        if name not in known:
            raise unknown("statistic", typed, known)
        names += [name, "mean_r2"] if name == "r2" else [name]
    return list(dict.fromkeys(names))


def statistic_rows(name: str, columns: Sequence[TableColumn], rounding: Rounding) -> dict[str, list[Numeral | None]]:
    """A statistic's rows, by what each is about, as in a way of clustering; by "" if the title says it all.

    There are none if no result has the statistic.
    """
    values = [_values(column, name) for column in columns]
    subjects = dict.fromkeys(subject for own in values for subject in own)
    rows = {
        subject: [_numeral(name, own[subject], rounding) if subject in own else None for own in values]
        for subject in subjects
    }
    return {"": rows.popitem()[1]} if len(rows) == 1 and name != "clusters" else rows


def _values(column: TableColumn, name: str) -> dict[str, float]:
    statistic = column.statistics.get(name, math.nan)
    value = statistic() if callable(statistic) else statistic
    by_subject = value if isinstance(value, Mapping) else {"": value}
    return {subject: number for subject, number in by_subject.items() if not math.isnan(number)}


def _numeral(name: str, value: float, rounding: Rounding) -> Numeral:
    if name in _COUNTS:
        return count(value)
    return fixed(value, 1) if name in _F_STATISTICS and 1 <= value < LARGEST_PLAIN else rounding.numeral(value)
