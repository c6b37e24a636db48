"""A sample that was fixed for several models at once, as each of them sees it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fwl.data.table import Table
from fwl.formula.spec import Absorbed, Key, Spec
from fwl.formula.variable import Variable
from fwl.sample.sample import Sample
from fwl.sample.scan import SINGLETON, PartitionScan, SampleRules, scan_partition
from fwl.sample.values import States
from fwl.sample.view import SampleView

# Why a row is left out that is alone in a level of an effect that only other models absorb.
SINGLETON_ELSEWHERE = "singleton in some model of the common sample"


def own_rules(rules: SampleRules, spec: Spec) -> SampleRules:
    """Rules for several models' variables, cut down to one's."""
    terms = tuple(dict.fromkeys(variable for term in spec.terms for variable in term.variables))
    return replace(rules, numbers=(spec.outcome, *spec.offsets), terms=terms)


def variables_read(rules: SampleRules) -> list[Variable]:
    """All that a scan looks at: the variables, and what their code requires."""
    return list(dict.fromkeys(one for variable in rules.roles for one in (*variable.inputs, variable.plain)))


def as_seen_by(spec: Spec, sample: Sample, *, keys: tuple[Key, ...], common: bool) -> Sample:
    """The same rows, with all that is derived from them shared, but watching only one model's columns and `keys`.

    In a `common` sample, other models' variables are among the reasons for which rows are missing.
    """
    rules = _without_others_states(replace(own_rules(sample.rules, spec), keys=keys))
    own = variables_read(rules)

    def narrowed(scan: PartitionScan) -> PartitionScan:
        ids_first = sorted(own, key=lambda variable: variable in scan.shapes)  # as a scan of its own lists them
        missing = {variable: scan.missing[variable] for variable in ids_first if variable in scan.missing}
        fingerprints = {
            reading: fingerprint
            for reading, fingerprint in scan.fingerprints.items()
            if reading.variable.columns[0] in rules.needs
        }
        shapes = {variable: shape for variable, shape in scan.shapes.items() if variable in own}
        return replace(scan, missing=scan.missing if common else missing, fingerprints=fingerprints, shapes=shapes)

    if not sample.streamed:
        sample.partition()  # once it is open, the views share it
    return SampleView(sample, rules, [narrowed(scan) for scan in sample.scans])


def _without_others_states(rules: SampleRules) -> SampleRules:
    """The rules less what was learnt from columns that they do not read."""

    def own(states: States) -> States:
        return {variable: learnt for variable, learnt in states.items() if rules.needs.keys() >= set(variable.columns)}

    before = rules.beforehand
    if before.states:
        before = replace(before, states=own(before.states))
    return replace(rules, states=own(rules.states), beforehand=before)


def with_fewer_effects(sample: Sample, effects: Sequence[Absorbed]) -> Sample:
    """The same rows under some of the effects. These may not fit the singletons, which so have no residual of zero."""
    if tuple(effects) == sample.rules.effects:
        return sample
    fewer = sample.with_effects(effects)

    def relabelled(scan: PartitionScan) -> PartitionScan:
        dropped = {SINGLETON_ELSEWHERE if why == SINGLETON else why: count for why, count in scan.dropped.items()}
        return replace(scan, singletons=None, dropped=dropped)

    return SampleView(fewer, fewer.rules, [relabelled(scan) for scan in fewer.scans])


def rows_under(each_rules: Sequence[SampleRules], sample: Sample) -> list[bytes]:
    """For some rules that a sample's own take in, a digest of the rows that each would keep. It takes one pass."""
    rules = sample.rules

    def digests(position: int, table: Table) -> list[bytes]:
        if not table.size:
            return [b""] * len(each_rules)
        values = rules.values(table, position)
        scans = (scan_partition(values, own, threads=1, streamed=False) for own in each_rules)
        return [digest_of_rows([scan]) + repr(scan.dropped).encode() for scan in scans]

    return [b"".join(own) for own in zip(*sample.source.map(digests, rules.needs, sample.threads), strict=True)]


def digest_of_rows(scans: Iterable[PartitionScan]) -> bytes:
    """What is equal for samples of one source that have the same rows."""
    digest = hashlib.blake2b(digest_size=16)
    for scan in scans:
        digest.update(b"all" if scan.keep is None or scan.size == scan.rows else scan.keep.tobytes())
    return digest.digest()
