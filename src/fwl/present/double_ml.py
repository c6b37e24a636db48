"""Double machine learning as a summary, as plain data and as a table's column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fwl.models.double_ml.model import DoubleMLRecord
from fwl.present import summary
from fwl.present.formats import format_value, records_of
from fwl.present.summary import Summary
from fwl.present.tables.column import TableColumn, outcome_mean, regression_column

_MOST_LEARNER_LINES = 8
# What describes the whole of a linear model, and would here describe only the last step.
_LEFT_OUT = ("r2", "r2_adjusted", "r2_within")


def learner_columns(record: DoubleMLRecord) -> dict[str, list[Any]]:
    """A row for each column that was learnt."""
    return {
        "column": list(record.learners),
        "learner": list(record.learners.values()),
        "r2": list(record.r2().values()),
    }


def repeat_columns(record: DoubleMLRecord) -> dict[str, list[Any]]:
    """A row for each split and term."""
    tables = [regression.table for regression in record.by_split]
    return {
        "repeat": [repeat for repeat, table in enumerate(tables) for _ in table.terms],
        "term": [term for table in tables for term in table.terms],
        "estimate": [value for table in tables for value in table.estimates.tolist()],
        "std_error": [value for table in tables for value in table.errors.tolist()],
    }


def summarise(record: DoubleMLRecord, level: float) -> Summary:
    """The table, and beneath it the covariance, the folds and how well each learner predicts."""
    regression, r2 = record.regression, record.r2()
    errors, observations, *rest = summary.describe(regression, shares={})
    kind = "within R²" if regression.spec.effects else "R²"
    learners = [
        f"Out-of-fold {kind} of {name}: {format_value(r2[name])} ({one})" for name, one in record.learners.items()
    ]
    if len(learners) > _MOST_LEARNER_LINES:
        learners[_MOST_LEARNER_LINES:] = [f"learners() has all {len(learners):,} columns"]
    lines = [errors, observations.partition(";")[0], _folds_line(record), *learners, *rest]
    title = f"Double machine learning: {regression.spec.formula}"
    return Summary.of(summary.summary_columns(regression, level), title, lines)


def _folds_line(record: DoubleMLRecord) -> str:
    line = f"Cross-fitting: {len(record.splits[0].folds)} {'given ' * (record.seed is None)}folds"
    if record.whole:
        line += f" that keep each {' and each '.join(record.whole)} out of its own training rows"
    if len(record.splits) > 1:
        line += f"; the median of {len(record.splits):,} repeats"
    return line if record.seed is None else f"{line}; seed {record.seed}"


def as_dict(record: DoubleMLRecord, level: float) -> dict[str, Any]:
    """The fit as plain Python data."""
    figures = {
        "learners": records_of(learner_columns(record)),
        "folds": len(record.splits[0].folds),
        "repeats": len(record.splits),
        "seed": record.seed,
        "by_repeat": records_of(repeat_columns(record)),
    }
    return summary.as_dict(record.regression, level, figures)


def table_column(record: DoubleMLRecord) -> TableColumn:
    """The fit's column in `fwl.table`."""
    column = regression_column(record.regression)
    statistics = {name: value for name, value in column.statistics.items() if name not in _LEFT_OUT}
    statistics |= {"mean": lambda: outcome_mean(record.short.estimate), "learner_r2": record.r2()}
    learner, *others = set(record.learners.values())
    learners = "several learners" if others else learner
    return replace(column, method=f"Double ML{' IV' * bool(column.instruments)} ({learners})", statistics=statistics)
