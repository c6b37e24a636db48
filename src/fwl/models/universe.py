"""`fit_on=`: what it cannot go with, and the count of the rows outside it that get no result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fwl.columns.column import variables_of
from fwl.errors import FwlError
from fwl.formula.variable import Variable
from fwl.projection.grouped.outside_rows import OutsideRows
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING, OUTSIDE, SampleRules

UNIDENTIFIED = "not identified by the rows of fit_on"


def check_universe(rules: SampleRules, *, rolling: bool) -> None:
    """Refuse what would let a row outside the universe change a value inside it."""
    if rules.universe is None:
        return
    if rolling:
        raise FwlError(
            "fit_on= applies each group's one fit to all its rows, and with window= or halflife= every row has a fit "
            "of its own. To leave rows out of the windows, give them weight 0."
        )
    for variable in rules.roles:
        if not variable.row_wise:
            raise FwlError(
                f"'{variable.name}' reads every row of its group, so rows outside fit_on would change the fit. Use "
                "rank(), winsorize(), center() or scale(), which are learnt on the rows of fit_on, or compute the "
                "column beforehand."
            )


def dropped_rows(sample: Sample, outside: OutsideRows) -> dict[str, int]:
    """The rows, inside or outside, that get no result for any signal, by reason."""

    def count(partition: SamplePartition) -> tuple[int, int]:
        rows = outside.in_partition(partition)
        return rows.size - len(rows.complete), len(rows.complete) - rows.known.size

    missing, unidentified = np.sum(sample.map(count, outside.variables), axis=0).tolist()
    dropped = sample.dropped_rows
    dropped |= {MISSING: dropped.get(MISSING, 0) + missing, OUTSIDE: 0, UNIDENTIFIED: unidentified}
    return {reason: rows for reason, rows in dropped.items() if rows}


def count_unidentified(
    sample: Sample,
    outside: OutsideRows,
    signals: Sequence[Signal],
    results: Callable[[SamplePartition], np.ndarray],
    variables: Sequence[Variable],
) -> dict[str, int]:
    """For each signal that has any: the outside rows that lack nothing and yet get NaN. `results` reads `variables`."""

    def count(partition: SamplePartition) -> list[int]:
        rows, size = outside.in_partition(partition).complete, partition.values.table.size
        if not len(rows):
            return [0] * len(signals)
        counts = []
        for signal, result in zip(signals, results(partition), strict=True):
            blank = rows[np.isnan(result[rows])]
            values = signal.tied(partition).window(partition, 0, size)[blank] if len(blank) else blank
            counts.append(int(np.count_nonzero(np.isfinite(values))))
        return counts

    totals = np.sum(sample.map(count, [*variables, *variables_of(signals)]), axis=0).tolist()
    return {signal.name: total for signal, total in zip(signals, totals, strict=True) if total}
