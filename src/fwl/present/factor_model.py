"""A factor model as a summary, as plain data, and as a list of what it does not identify."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from fwl.errors import listing
from fwl.models.factors.fit import FactorModelRecord
from fwl.present.period_means import as_dict, summarise_means
from fwl.present.summary import Summary

NO_ROWS = "no rows"
_MOST_REASONS = 4  # in a summary


class Gaps(NamedTuple):
    """The returns that are NaN, by period and then by factor."""

    periods: np.ndarray  # positions among those in use
    factors: np.ndarray  # positions among those reported
    reasons: np.ndarray


def find_gaps(record: FactorModelRecord) -> Gaps:
    """Every return that is NaN, with the reason."""
    missing = np.isnan(record.means.periods.slopes)
    reasons = np.full(missing.shape, NO_ROWS, object)
    for period, losses in record.losses.items():
        for loss in losses:
            reasons[period, loss.factors] = loss.reason
    periods, factors = missing.nonzero()
    return Gaps(periods, factors, reasons[missing])


def summarise_factors(record: FactorModelRecord, level: float) -> Summary:
    """The tests of the mean returns, the constraint, and what is not identified."""
    shares = record.constrain or record.means.weights
    under = f"weighted by {shares}" if shares else "weighted by their numbers of rows"
    lines = [f"Returns of {listing(record.design.effects)} sum to zero, {under}"] if record.design.effects else []
    counts = _periods_by_reason(record)
    for reason, count in counts.most_common(_MOST_REASONS):
        lines.append(f"Some factors are NaN in {count:,} period{'s' * (count > 1)}: {reason}")
    if len(counts) > _MOST_REASONS:
        lines.append(f"Further reasons for NaN: {len(counts) - _MOST_REASONS:,}, which unidentified() lists")
    return summarise_means(record.means, level, title="Factor model", model_lines=lines)


def factors_as_dict(record: FactorModelRecord, level: float) -> dict[str, Any]:
    """The result as plain Python data."""
    more = {"constrain": record.constrain or record.means.weights, "unidentified": dict(_periods_by_reason(record))}
    return as_dict(record.means, level) | more


def _periods_by_reason(record: FactorModelRecord) -> Counter[str]:
    """The number of periods in which each reason costs a factor that has rows."""
    reasons = (dict.fromkeys(loss.reason for loss in losses) for losses in record.losses.values())
    return Counter(reason for own in reasons for reason in own)
