"""Fixing the sample: from a source and a recipe to the rows that every stage will use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.checks import column_name, one_of
from fwl.data.needs import NeededColumns
from fwl.data.sources.source import MemorySource, Partitions, Source
from fwl.errors import BadValues, FwlError, NotEstimable, listing, warn
from fwl.formula.spec import Key
from fwl.formula.variable import Variable, column
from fwl.sample.groups import Groups
from fwl.sample.level_union import LevelUnion, merge_unions
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import PartitionScan, SampleRules, needs_of, scan_partition
from fwl.sample.singletons import without_singletons


def needed_columns(rules: SampleRules) -> NeededColumns:
    """The columns that a recipe reads."""
    return needs_of(rules.roles().items())


def weighting(weights: str | None, weight_kind: str = "analytic") -> tuple[Variable | None, bool]:
    """The weight variable, and whether it counts observations."""
    frequency = one_of(weight_kind, "weight_kind", ("analytic", "frequency")) == "frequency"
    if weights is None and frequency:
        raise FwlError("weight_kind='frequency' needs weights=, the column that counts the observations.")
    return None if weights is None else column(column_name(weights, "weights")), frequency


def build_sample(source: Source, rules: SampleRules, *, drop_singletons: bool, threads: int) -> Sample:
    """Drop rows with a missing value or no weight, learn the stateful transforms, and drop singletons."""
    variables = rules.roles()
    if not isinstance(source, MemorySource):
        _refuse_unstreamable([variable for variable in variables if not variable.row_wise])
    if any(variable.calls for variable in variables):
        rules = _with_states(source, rules, threads)
    sample = _surveyed(source, rules, threads)
    for variable, count in sample.missing.items():
        if variable.code is not None:
            warn(f"'{variable.name}' is not a finite number in {count:,} rows, which are dropped.")
    _refuse_continuous_ids(sample)
    if drop_singletons and rules.effects:
        sample = without_singletons(sample)
        if not sample.size:
            raise NotEstimable(
                f"Every row is a singleton: the absorbed effects {listing(e.name for e in rules.effects)} fit each "
                "one exactly, so no residual degrees of freedom are left. Absorb coarser effects."
            )
    return sample


def _surveyed(source: Source, rules: SampleRules, threads: int, with_levels: bool = True) -> Sample:
    if isinstance(source, MemorySource):
        values = rules.values(source.table(needed_columns(rules)))
        sample = Sample(source, rules, [scan_partition(values, rules, threads, False)], threads)
    else:
        sample = _streamed_survey(source, rules, threads, with_levels)
    parts = sample.scans
    if not sum(part.rows for part in parts):
        raise NotEstimable("The data is empty: it has no rows.")
    if not sample.size:
        worst = sorted(sample.missing.items(), key=lambda item: -item[1])[:3]
        causes = [f"'{variable.name}' is missing or infinite in {count:,}" for variable, count in worst]
        raise NotEstimable(
            f"No usable rows are left of {sum(part.rows for part in parts):,}: "
            f"{', '.join(causes) or 'every weight is zero'}."
        )
    return sample


# The types of an empty partition's columns mean nothing, so it is not looked at.
_NO_ROWS = PartitionScan(0, 0, 0, None, None, {}, {}, {}, {})
_Census = tuple[list[PartitionScan], dict[Key, LevelUnion]]


def _streamed_survey(source: Source, rules: SampleRules, threads: int, with_levels: bool) -> Sample:
    """The same read finds the levels of every id, which saves a pass for each kind of them."""
    keys = [*(effect.key for effect in rules.effects), *rules.keys, *((time,) for time in rules.times)]
    fingerprint = not source.guarded

    def work(partitions: Partitions) -> _Census:
        parts: list[PartitionScan] = []
        unions: dict[Key, LevelUnion] = {}
        for position, table in partitions:
            values = rules.values(table)
            parts.append(part := scan_partition(values, rules, 1, fingerprint) if table.size else _NO_ROWS)
            if part.size and with_levels:
                partition = SamplePartition(values, position, part.mask(), rules.weight)
                terms = [(v.plain,) for v in rules.terms if v.contrasts is not None or v not in part.shapes]
                for key in dict.fromkeys(keys + terms):
                    unions.setdefault(key, LevelUnion(key)).add(
                        position, partition.ids(key, bool(rules.effects)).labels
                    )
        return parts, unions

    def merge(first: _Census, later: _Census) -> _Census:
        return first[0] + later[0], merge_unions(first[1], later[1])

    parts, unions = source.reduce(work, merge, needed_columns(rules), threads)
    numeric = [set(part.shapes) for part in parts if part.size]
    for variable in set().union(*numeric):
        if not all(variable in found for found in numeric):
            raise BadValues(
                f"'{variable.name}' holds numbers in some partitions and text in others. Give it one type.",
                column=variable.name,
            )
    return Sample(source, rules, parts, threads, [union.levels(len(parts)) for union in unions.values()])


def _with_states(source: Source, rules: SampleRules, threads: int) -> SampleRules:
    """Learn on the rows that are complete, as if the others had been deleted first."""
    from fwl.sample.transforms import learn, refuse_wide_splines

    learners = list(dict.fromkeys(variable.plain for variable in rules.roles() if variable.calls))
    refuse_wide_splines(learners)

    def inputs(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(one for v in variables for one in (map(column, v.required) if v.calls else [v]))

    slopes = tuple(slope for effect in rules.effects for slope in effect.slopes)
    keys = tuple(inputs(key) for key in (*rules.keys, *(effect.key for effect in rules.effects)))
    simpler = replace(rules, numbers=inputs(rules.numbers + slopes), terms=inputs(rules.terms), effects=(), keys=keys)
    sample = _surveyed(source, simpler, threads, with_levels=False)
    groups = rules.groups
    if groups is not None:
        groups = Groups(groups.key, sample.levels([groups.key])[0].labels)
    return replace(rules, states={variable: learn(variable, sample, groups) for variable in learners}, groups=groups)


def _refuse_unstreamable(variables: list[Variable]) -> None:
    if variables:
        raise FwlError(
            f"'{variables[0].name}' may depend on other rows, so it would differ between the partitions of streamed "
            "data. Use center(), scale() or poly(), or compute the column beforehand."
        )


def _refuse_continuous_ids(sample: Sample) -> None:
    for levels in sample.levels([effect.key for effect in sample.rules.effects]):
        for variable, labels in zip(levels.key, levels.labels, strict=True):
            many = max(0.75 * sample.size, 4)
            fractional = len(labels) > many and isinstance(labels, np.ndarray) and labels.dtype.kind == "f"
            if fractional and (labels != np.trunc(labels)).any() and len(np.unique(labels)) > many:
                raise FwlError(
                    f"'{variable.name}' is a continuous number, but all that is right of the bar is categorical, so "
                    f"it would get a level for almost every row. To partial it out, pass controls='{variable.name}'."
                )
