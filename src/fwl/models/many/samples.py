"""Which of several models have the same rows and effects, and the one sample of each such group."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from fwl.data.sources.opening import open_source
from fwl.data.sources.source import Source
from fwl.errors import DataChanged, FwlError, NotEstimable, notices_into
from fwl.formula.spec import Key, Spec
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.models.model_sample import SampleOptions, model_rules, model_sample
from fwl.sample.sample import Sample
from fwl.sample.shared_rows import own_rules, rows_under, variables_read

T = TypeVar("T")


@dataclass(frozen=True)
class ModelGroup:
    """Some models, by position, with their sample or the reason that they have none."""

    members: list[int]
    sample: Sample | FwlError
    notices: list[str] = field(default_factory=list)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Items with equal keys together, in the order of their first."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def open_once(specs: Sequence[Spec], data: Any, estimator: Estimator, options: SampleOptions, split: Key) -> Source:
    """The data with every column that any of the models reads, so that a file is read once."""
    whole, others = _as_one(specs)
    rules = model_rules(whole, data, estimator, options, others)
    return open_source(data, replace(rules, keys=(*rules.keys, split)).needs)


def _as_one(specs: Sequence[Spec]) -> tuple[Spec, list[Variable]]:
    """The first model with the terms and effects of all, and the other outcomes."""
    whole = replace(
        specs[0],
        focal=tuple(term for spec in specs for term in spec.terms),
        effects=tuple(dict.fromkeys(effect for spec in specs for effect in spec.effects)),
    )
    return whole, list(dict.fromkeys(spec.outcome for spec in specs))[1:]


@dataclass(frozen=True)
class Grouper:
    """Finds the samples of some models."""

    specs: Sequence[Spec]
    source: Source
    estimator: Estimator
    options: SampleOptions

    def in_common(self) -> ModelGroup:
        """All the models, on the rows that every one of them can use. The sample has the effects of all."""
        return self._together(list(range(len(self.specs))))

    def on_own_rows(self, *, will_split: bool) -> Iterator[ModelGroup]:
        """Groups in which every model has the rows that it would have alone."""

        def kind(member: int) -> Hashable:
            # What is computed across rows may have gaps in a part of the data that it does not have in the whole.
            return self.specs[member].effects, self._across_rows(member) if will_split else None

        for members in grouped(range(len(self.specs)), kind):
            yield from self._by_rows(members)

    def _by_rows(self, members: list[int]) -> Iterator[ModelGroup]:
        """Models with the same effects. Mostly they lack the same rows, and the first try serves them all."""
        try:
            whole = self._together(members)
        except FwlError as error:
            if len(members) == 1 or isinstance(error, DataChanged):
                raise
            whole = ModelGroup(members, error)
        if isinstance(whole.sample, Sample):
            parts = self._with_equal_rows(members, whole.sample)
        else:  # they may only have too few rows in common
            parts = [[member] for member in members]
        yield from [whole] if len(parts) == 1 else map(self._together, parts)

    def _with_equal_rows(self, members: list[int], sample: Sample) -> list[list[int]]:
        """Divide models by the rows that each would keep, given the sample of them all."""
        with_gaps = {variable for scan in sample.scans for variable in scan.missing}
        rules = {member: own_rules(sample.rules, self.specs[member]) for member in members}
        gaps = {member: frozenset(with_gaps.intersection(variables_read(rules[member]))) for member in members}
        if len(set(gaps.values())) == 1:
            return [members]
        # Different variables may be missing in the same rows. That cannot be seen through what is learnt from the rows.
        plain = {gaps[member]: rules[member] for member in members if not self._across_rows(member)}
        rows = dict(zip(plain, rows_under(list(plain.values()), sample), strict=True))
        return grouped(members, lambda one: (gaps[one],) if self._across_rows(one) else rows[gaps[one]])

    def _across_rows(self, member: int) -> frozenset[Hashable]:
        """A model's variables whose values depend on which other rows there are."""
        spec = self.specs[member]
        variables = [spec.outcome, *spec.offsets, *(variable for term in spec.terms for variable in term.variables)]
        return frozenset(variable for variable in variables if variable.reads_other_rows)

    def _together(self, members: list[int]) -> ModelGroup:
        """The rows that all of some models can use."""
        whole, others = _as_one([self.specs[member] for member in members])
        return attempt(members, partial(model_sample, whole, self.source, self.estimator, self.options, numbers=others))


def attempt(members: list[int], build: Callable[[], Sample], refusal: type[FwlError] = NotEstimable) -> ModelGroup:
    """Some models with the sample that `build` gives, or with its `refusal`."""
    notices: list[str] = []
    try:
        with notices_into(notices):
            return ModelGroup(members, build(), notices)
    except refusal as error:
        if isinstance(error, DataChanged):
            raise
        return ModelGroup(members, error)
