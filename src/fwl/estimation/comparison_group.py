"""Rows that i() would lose to a missing value. In an event study they are the units that are never treated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.errors import FwlError, warn
from fwl.formula.variable import Variable
from fwl.sample.build import build_sample
from fwl.sample.gaps import ids_of
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample


def check_missing_levels(sample: Sample) -> None:
    """Refuse a number in i() that is missing in all the rows of an absorbed level, and announce other such rows."""
    for variable in sample.rules.terms:
        options = variable.by_level
        if options is None or options.drops_missing or variable.lags or options.ids not in sample.missing:
            continue
        name = options.ids.name
        advice = (
            "If they are never treated, keep them as the comparison group by adding nan to the references, as in "
            f'i({name}, ref=[-1, nan]). To leave them out, add missing="drop" inside i().'
        )
        if lost := _lost_levels(sample, variable):
            effect, count = next(iter(lost.items()))
            raise FwlError(f"'{name}' is missing in every row of {count:,} levels of '{effect}'. {advice}")
        warn(f"'{name}' is missing in {sample.missing[options.ids]:,} rows, which are dropped. {advice}")


def _lost_levels(sample: Sample, variable: Variable) -> dict[str, int]:
    """For each effect that has any, the levels of several rows that leave the sample only for want of a variable."""
    rules, ids = sample.rules, variable.plain
    keys = [effect.key for effect in rules.effects if effect.intercepts]
    if not keys:
        return {}
    # Code is left out, as building a sample again would repeat its notices.
    plain = [one for one in (*rules.numbers, *rules.terms) if one.code is None and one.columns != variable.columns]
    without = replace(rules, numbers=(), terms=tuple(plain), effects=(), keys=tuple(keys), times=())
    wider = build_sample(sample.source, without, drop_singletons=False, threads=sample.threads)
    every_levels = wider.levels(keys)

    def count(partition: SamplePartition) -> list[np.ndarray]:
        """For each effect, the rows of each level that have the variable, and those that lack it."""
        if not partition.size:
            return [np.zeros(2 * levels.size, np.intp) for levels in every_levels]
        is_missing = ids_of(partition.values, ids).at(partition.rows).codes < 0
        return [np.bincount(2 * partition.codes(one) + is_missing, minlength=2 * one.size) for one in every_levels]

    counts = wider.map(count, [ids, *(one for key in keys for one in key)])
    lost = {}
    for levels, by_partition in zip(every_levels, zip(*counts, strict=True), strict=True):
        present, missing = np.sum(by_partition, axis=0).reshape(-1, 2).T
        lost[levels.name] = int(np.count_nonzero((present == 0) & (missing > 1)))
    return {name: count for name, count in lost.items() if count}
