"""`split=`: the rows of a sample that have each level of a key."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fwl.data.ids import label_order
from fwl.data.needs import Role
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.sample.build import build_sample
from fwl.sample.connected import build_connected_sample
from fwl.sample.partition import Levels
from fwl.sample.row_filter import RowFilter, Verdict
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING, SampleRules
from fwl.sample.values import Values


@dataclass(frozen=True, eq=False, kw_only=True)
class _LevelFilter(RowFilter):
    """The rows that have one level of a key, and that the user's own filter lets in."""

    levels: Levels
    code: int
    own: RowFilter | None

    @property
    def roles(self) -> list[tuple[Variable, Role]]:
        return [*(self.own.roles if self.own else ()), *((variable, Role.ID) for variable in self.levels.key)]

    def verdict(self, values: Values) -> Verdict:
        levels = self.levels
        codes = values.table.remember(levels, lambda: values.codes_among(levels.key, levels.labels))
        true = codes == self.code
        false = ~true & (codes >= 0)
        if self.own is None:
            return Verdict(true, false)
        own = self.own.verdict(values)
        return Verdict(true & own.true, false | own.false)


@dataclass(frozen=True)
class Subsamples:
    """The levels of a key among the rows that `where=` lets in, whether or not a model can use them."""

    levels: Levels
    lacking: int  # the rows that have no level

    @classmethod
    def of(cls, key: Key, sample: Sample) -> Subsamples:
        """The split of the data that a sample was taken from."""
        rules = SampleRules(keys=(key,), beforehand=sample.rules.beforehand)
        having = build_sample(sample.source, rules, drop_singletons=False, threads=sample.threads)
        (levels,) = having.levels([key])
        return cls(Levels(key, levels.labels), lacking=having.dropped_rows.get(MISSING, 0))

    @property
    def codes(self) -> list[int]:
        """The levels, in the order of their labels."""
        return [int(code) for code in label_order(self.levels.labels)]

    def part(self, sample: Sample, code: int | None, name: str, *, drop_singletons: bool) -> Sample:
        """The sample that `where=` would give for one level, with transforms learnt on its own rows; None is all."""
        before = sample.rules.beforehand
        if code is not None:
            name = name if before.where is None else f"{name}, and {before.where.name}"
            before = replace(before, where=_LevelFilter(name, levels=self.levels, code=code, own=before.where))
        rules = replace(sample.rules, states={}, beforehand=before)
        return build_connected_sample(sample.source, rules, drop_singletons=drop_singletons, threads=sample.threads)
