"""What a screen's estimates do not show: rows that were lost, and slopes that contradict each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fwl.errors import listing, warn
from fwl.inference.table import CoefficientTable
from fwl.models.screen.panels import OutcomePanel
from fwl.sample.scan import EXCLUDED, MISSING, UNDECIDED

# A loss of more than this share of an outcome's rows is worth a warning.
_NOTABLE_LOSS = 0.2
# The signals that a warning names.
_MOST_NAMED = 3


class LostRows(NamedTuple):
    """The rows that have an outcome, but lack a control, an effect, a group, a weight or a cluster."""

    outcome: str
    rows: int
    share: float  # of the rows that have the outcome
    lacking: list[str]  # the variables that have gaps, from the most to the fewest

    def describe(self) -> str:
        """In a sentence without its full stop."""
        return (
            f"Left out {self.rows:,} of the rows that have '{self.outcome}' ({100 * self.share:.3g}%), "
            f"for missing values in {listing(self.lacking)}"
        )


def lost_rows(panel: OutcomePanel) -> LostRows:
    """Those of one outcome."""
    sample, missing = panel.sample, panel.sample.missing
    without_outcome = missing.pop(sample.rules.numbers[0], 0)
    rows = sample.dropped_rows.get(MISSING, 0) - without_outcome
    filtered = sum(sample.dropped_rows.get(reason, 0) for reason in (EXCLUDED, UNDECIDED))
    with_outcome = sum(scan.rows for scan in sample.scans) - filtered - without_outcome
    lacking = [variable.name for variable in sorted(missing, key=missing.__getitem__, reverse=True)]
    return LostRows(panel.outcome, rows=rows, share=rows / with_outcome, lacking=lacking)


def warn_of_lost_rows(lost: Sequence[LostRows]) -> None:
    """One warning, of the outcome that loses most, if that is much."""
    worst = max(lost, key=lambda one: one.share)
    if worst.share > _NOTABLE_LOSS:
        warn(f"{worst.describe()}. Every signal is screened on the other rows alone.")


def opposite_signs(pooled: CoefficientTable, fm: CoefficientTable, level: float) -> np.ndarray:
    """Where the pooled and Fama-MacBeth slopes have opposite signs that noise does not explain.

    One of the two must be significant, and their z statistics must be further apart than Bonferroni's critical value
    for all the tests. Noise gives that gap a standard deviation of at most 1 while the two correlate by a half or more.
    """
    from scipy.special import ndtri

    pvalues = np.array([pooled.pvalues, fm.pvalues])
    tests = max(1, int(np.count_nonzero(~np.isnan(pooled.pvalues))))
    gap = -ndtri(pvalues / 2).sum(axis=0)
    are_opposite = pooled.statistics * fm.statistics < 0
    return are_opposite & (pvalues.min(axis=0) < 1 - level) & (gap > -ndtri((1 - level) / 2 / tests))


def warn_of_opposite_signs(table: Mapping[str, Any]) -> None:
    """One warning for all the rows of a screen's table in which `signs_differ`."""
    rows = np.flatnonzero(table["signs_differ"])
    if not len(rows):
        return
    named = "; ".join(
        f"'{table['term'][row]}' on '{table['outcome'][row]}' "
        f"(t {table['statistic'][row]:+.1f} and {table['fm_statistic'][row]:+.1f})"
        for row in rows[:_MOST_NAMED]
    )
    more = f"; and {len(rows) - _MOST_NAMED:,} more, marked in signs_differ" if len(rows) > _MOST_NAMED else ""
    warn(
        f"The pooled and Fama-MacBeth slopes have opposite signs for {named}{more}. The pooled slope weights each "
        "period by the signal's variance and rows there, so the periods in which it is most spread out have the "
        "other sign than the average period. To trade every period alike, read fm_estimate and fm_statistic, or "
        "rank the signal, which evens out its spread."
    )
