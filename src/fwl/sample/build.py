"""Fixing the sample: from a source and rules to the rows that every stage will use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fwl.checks import column_name, one_of
from fwl.data.ids import locate
from fwl.data.raw import Raw
from fwl.data.sources.opening import column_names
from fwl.data.sources.source import MemorySource, Partitions, Source
from fwl.errors import BadValues, FwlError, NotEstimable, listing, warn
from fwl.formula.code_text import tree_of
from fwl.formula.expression import expression
from fwl.formula.spec import Key
from fwl.formula.variable import Variable, column
from fwl.sample.groups import Groups
from fwl.sample.level_union import LevelUnion, merge_unions
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import EXCLUDED, OUTSIDE, UNDECIDED, PartitionScan, SampleRules, scan_partition
from fwl.sample.singletons import without_singletons

# A key of fractional numbers is no id if it has more levels than this share of the rows, and than `_FEW_LEVELS`.
_CONTINUOUS_SHARE = 0.75
_FEW_LEVELS = 4
_MOST_CAUSES = 3  # named in a refusal
_UNUSED = "outside the fit's sample"


def weighting(weights: str | None, weight_kind: str = "analytic", *, data: Any) -> tuple[Variable | None, bool]:
    """The weight variable, and whether it counts observations. Text that names no column of `data` is code."""
    frequency = one_of(weight_kind, "weight_kind", ("analytic", "frequency")) == "frequency"
    if weights is None and frequency:
        raise FwlError("weight_kind='frequency' needs weights=, the column that counts the observations.")
    if weights is None:
        return None, frequency
    if column_name(weights, "weights").isidentifier() or weights in column_names(data, {}):
        return column(weights), frequency
    code = weights.strip().removeprefix("~")  # R writes weights = ~pop
    try:
        tree_of(code)
    except FwlError:
        return column(weights), frequency  # it is refused as an unknown column, with the nearest name
    weight = expression(code).plain
    return column(weight.columns[0]) if weight.code is None else weight, frequency


def build_sample(source: Source, rules: SampleRules, *, drop_singletons: bool, threads: int) -> Sample:
    """Drop rows with a missing value or no weight, learn the stateful transforms, and drop singletons."""
    if not isinstance(source, MemorySource):
        _refuse_unstreamable(source, rules)
    rules = _with_step(source, replace(rules, drops_singletons=drop_singletons))
    rules = _with_states_beforehand(source, rules, threads)
    if any(variable.calls for variable in rules.roles):
        rules = _with_states(source, rules, threads)
    sample = _scan(source, rules, threads, with_levels=True)
    for variable, count in sample.missing.items():
        if variable.code is not None and variable.lag is None:
            warn(f"'{variable.name}' is not a finite number in {count:,} rows, which are dropped.")
    _refuse_continuous_ids(sample)
    if drop_singletons and rules.effects:
        sample = without_singletons(sample)
        if not sample.size:
            effects = listing(effect.name for effect in rules.effects)
            raise NotEstimable(
                f"Every row is a singleton: the absorbed effects {effects} fit each "
                "one exactly, so no residual degrees of freedom are left. Absorb coarser effects."
            )
    return sample


def on_rows_of(sample: Sample, rules: SampleRules, *, with_singletons: bool = False) -> Sample:
    """Those of a sample's rows that other rules let in. The rules come with their transforms learnt.

    Building afresh could give other rows: the sample may be one connected set, or common to several models.
    """
    if sample.streamed:
        _refuse_unstreamable(sample.source, rules)
    scans = sample.scans

    def was_used(partition: SamplePartition) -> np.ndarray:
        scan = scans[partition.position]
        used = scan.mask()
        if used is None:
            return np.ones(partition.size, bool)
        if with_singletons and scan.singletons is not None:
            used[scan.singletons] = True
        return used if partition.rows is None else used.take(partition.rows)

    return _scan(sample.source, rules, sample.threads, with_levels=False).where(was_used, [], reason=_UNUSED)


def _scan(source: Source, rules: SampleRules, threads: int, *, with_levels: bool) -> Sample:
    """The sample of all usable rows, of which there must be some."""
    if isinstance(source, MemorySource):
        values = rules.values(source.table(rules.needs))
        sample = Sample(source, rules, [scan_partition(values, rules, threads, streamed=False)], threads)
    else:
        sample = _scan_streamed(source, rules, threads, with_levels=with_levels)
    rows = sum(scan.rows for scan in sample.scans)
    if not rows:
        raise NotEstimable("The data is empty: it has no rows.")
    dropped, where = sample.dropped_rows, rules.beforehand.where
    rows -= (filtered := dropped.get(EXCLUDED, 0) + dropped.get(UNDECIDED, 0))
    if where is not None and not rows:
        raise NotEstimable(f"No rows are left: where={where.name!r} is true in none of {filtered:,}.")
    if rules.universe is not None and dropped.get(OUTSIDE) == rows:
        raise NotEstimable(f"There are no rows to fit on: '{rules.universe.name}' is true in none of {rows:,}.")
    if not sample.size:
        worst = Counter(sample.missing).most_common(_MOST_CAUSES)
        causes = ", ".join(f"'{variable.name}' is missing or infinite in {count:,}" for variable, count in worst)
        raise NotEstimable(f"No usable rows are left of {rows:,}: {causes or 'every weight is zero'}.")
    return sample


@dataclass
class _Scanned:
    """What the first pass has found in a run of partitions."""

    scans: list[PartitionScan] = field(default_factory=list)
    unions: dict[Key, LevelUnion] = field(default_factory=dict)

    def add_levels(self, partition: SamplePartition, rules: SampleRules, scan: PartitionScan) -> None:
        """Take in a partition's labels of every key, time and categorical term."""
        categories = [term.plain for term in rules.terms if term.contrasts is not None or term not in scan.shapes]
        keys = rules.id_keys + [(variable,) for variable in (*rules.times, *categories)]
        for key in dict.fromkeys(keys):
            labels = partition.ids(key, counted=bool(rules.effects)).labels
            self.unions.setdefault(key, LevelUnion(key)).add(partition.position, labels)

    def merge(self, later: _Scanned) -> _Scanned:
        return _Scanned(self.scans + later.scans, merge_unions(self.unions, later.unions))


def _scan_streamed(source: Source, rules: SampleRules, threads: int, *, with_levels: bool) -> Sample:
    """Scan every partition. `with_levels` finds the levels of every id in that pass, which saves later ones."""
    unguarded = not source.guarded

    def work(partitions: Partitions) -> _Scanned:
        found = _Scanned()
        for position, table in partitions:
            if not table.size:  # the types of its columns mean nothing, so it is not looked at
                found.scans.append(PartitionScan(rows=0, size=0, nobs=0))
                continue
            values = rules.values(table, position)
            scan = scan_partition(values, rules, threads=1, streamed=unguarded)
            found.scans.append(scan)
            if scan.size and with_levels:
                found.add_levels(SamplePartition(values, position, scan.mask(), rules.weight), rules, scan)
        return found

    found = source.reduce(work, _Scanned.merge, rules.needs, threads)
    _refuse_mixed_types(found.scans)
    levels = [union.levels(len(found.scans)) for union in found.unions.values()]
    return Sample(source, rules, found.scans, threads, levels)


def _refuse_mixed_types(scans: list[PartitionScan]) -> None:
    numeric_by_partition = [set(scan.shapes) for scan in scans if scan.size]
    for variable in set().union(*numeric_by_partition):
        if not all(variable in numeric for numeric in numeric_by_partition):
            raise BadValues(
                f"'{variable.name}' holds numbers in some partitions and text in others. Give it one type.",
                column=variable.name,
            )


def _with_step(source: Source, rules: SampleRules) -> SampleRules:
    """The rules with the length of a period settled, so that lags mean the same in new data."""
    lagging = [variable for variable in rules.variables if variable.lags]
    if not lagging:
        return rules
    if rules.lag_index is None:
        raise FwlError(
            f"'{lagging[0].name}' needs the order in time. Pass time=, and for a panel unit= too, as in unit='firm', "
            "time='year'. Where a function takes no unit=, compute the column beforehand."
        )
    finder = rules.lag_index.finder(rules.values(require_rows_for_lags(source).table(rules.needs)))
    return replace(rules, beforehand=replace(rules.beforehand, index=finder.index))


def require_rows_for_lags(source: Source) -> MemorySource:
    """Refuse streamed data, in which a row's neighbour in time may lie in any partition."""
    if not isinstance(source, MemorySource):
        raise FwlError(
            f"lag(), lead() and diff() need all rows in memory, but this data is streamed. {source.how_to_load}, or "
            "compute the column beforehand."
        )
    return source


def _with_states_beforehand(source: Source, rules: SampleRules, threads: int) -> SampleRules:
    """The rules with the transforms in `where=` and in lags learnt, each on all the rows that have its own columns."""
    before = rules.beforehand
    lagged = [one for variable in rules.variables for one in variable.lagged]
    unfiltered = [one for one in (*lagged, *(variable for variable, _ in before.roles)) if one.reads_other_rows]
    keys = () if rules.groups is None else (rules.groups.key,)
    if keys and before.groups is None and unfiltered:
        (levels,) = _scan(source, SampleRules(keys=keys), threads, with_levels=True).levels(keys)
        before = replace(before, groups=Groups(levels.key, levels.labels))
    for variable in unfiltered:
        if variable.calls and variable not in before.states:
            alone = SampleRules(terms=(variable,), keys=keys, groups=before.groups)
            learnt = _with_states(source, replace(alone, beforehand=replace(before, where=None, signals=())), threads)
            before = replace(before, states={**before.states, **learnt.states})
    return rules if before is rules.beforehand else replace(rules, beforehand=before)


def _with_states(source: Source, rules: SampleRules, threads: int) -> SampleRules:
    """The rules with their stateful transforms learnt on the complete rows, as if the others had been deleted first."""
    from fwl.sample.transforms import learn, refuse_wide_splines

    stateful = list(dict.fromkeys(variable.plain for variable in rules.roles if variable.calls))
    refuse_wide_splines(stateful)
    sample = _scan(source, before_learning(rules), threads, with_levels=False)
    groups, empty = rules.groups, []
    if groups is not None:
        (levels,) = sample.levels([groups.key])
        if groups.labels is None:
            groups = Groups(groups.key, levels.labels)
        else:  # the numbers of the groups must stay those under which other transforms were learnt
            empty = np.flatnonzero(locate(groups.labels, levels.labels, levels.name) < 0).tolist()
    states = {variable: learn(variable, sample, groups, empty) for variable in stateful}
    return replace(rules, states=states, groups=groups)


def before_learning(rules: SampleRules) -> SampleRules:
    """The rules of the complete rows: those that have the columns from which the stateful transforms are learnt."""
    unlearnt_weight = [rules.weight] if isinstance(rules.weight, Variable) and rules.weight.calls else []
    return replace(
        rules,
        numbers=_without_states([*rules.numbers, *rules.slopes, *unlearnt_weight]),
        weight=None if unlearnt_weight else rules.weight,
        terms=_without_states(rules.terms),
        effects=(),
        keys=tuple(map(_without_states, rules.id_keys)),
    )


def _without_states(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    """Some variables, with each one that has yet to be learnt replaced by the columns that it requires."""
    found: list[Variable] = []
    for variable in variables:
        found += variable.inputs if variable.calls else [variable]
    return tuple(found)


def _refuse_unstreamable(source: Source, rules: SampleRules) -> None:
    where = rules.beforehand.where
    if where is not None and where.given is not None:
        raise FwlError(f'This data is streamed, so where must be text, as in "year > 2003". {source.how_to_load}.')
    if variables := [variable for variable in rules.variables if not variable.row_wise]:
        raise FwlError(
            f"'{variables[0].name}' may depend on other rows, so it would differ between the partitions of streamed "
            "data. Use center(), scale() or poly(), or compute the column beforehand."
        )


def _is_continuous(labels: Raw, rows: int) -> bool:
    many = max(_CONTINUOUS_SHARE * rows, _FEW_LEVELS)
    if len(labels) <= many or not isinstance(labels, np.ndarray) or labels.dtype.kind != "f":
        return False
    return bool((labels != np.trunc(labels)).any()) and len(np.unique(labels)) > many


def _refuse_continuous_ids(sample: Sample) -> None:
    for levels in sample.levels([effect.key for effect in sample.rules.effects]):
        for variable, labels in zip(levels.key, levels.labels, strict=True):
            if _is_continuous(labels, sample.size):
                raise FwlError(
                    f"'{variable.name}' is a continuous number, but all that is right of the bar is categorical, so "
                    f"it would get a level for almost every row. To partial it out, pass controls='{variable.name}'."
                )
