"""Several models in one call: every outcome, step and subsample, whatever the way in which each is estimated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fwl.checks import flag, name_list, one_of
from fwl.columns.level_values import label_of
from fwl.data.sources.opening import as_literal, column_names
from fwl.errors import DataChanged, FwlError, listing, notices_into, warn
from fwl.formula.parse import parse_keys, parse_model
from fwl.formula.spec import Key, Spec, crossed_key
from fwl.formula.stepwise import refuse_too_many, written_models
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.models.many.labels import FULL_SAMPLE, ModelName, named_models
from fwl.models.many.record import ManyModels
from fwl.models.many.samples import Grouper, ModelGroup, attempt, grouped, open_once
from fwl.models.model_sample import SampleOptions
from fwl.sample.fingerprints import reading_once
from fwl.sample.sample import Sample
from fwl.sample.shared_rows import as_seen_by, digest_of_rows, with_fewer_effects
from fwl.sample.split import Subsamples


@dataclass(frozen=True, kw_only=True)
class ManyOptions:
    """The arguments that choose the samples of several models, as the user gave them."""

    split: str | Sequence[str] | None = None
    full_sample: bool = False
    common_sample: bool = False


@dataclass(eq=False)
class ModelRun:
    """One model on its way to a result or a refusal."""

    spec: Spec
    sample: Sample  # its fit may take rows out
    notices: list[str]
    result: Any = None
    refusal: FwlError | None = None

    @contextmanager
    def step(self) -> Iterator[None]:
        """Work on this model alone: a notice inside is about it, and a refusal ends it and no other."""
        try:
            with notices_into(self.notices):
                yield
        except DataChanged:
            raise
        except FwlError as error:
            self.refusal = error


# Gives a result or a refusal to each of some models that have one sample and the same effects.
FitTogether = Callable[[list[ModelRun], Sample, Estimator], None]


@dataclass(frozen=True)
class _Ended:
    """What became of one model."""

    result: Any
    refusal: FwlError | None
    notices: list[str]
    rows: bytes = b""
    nobs: int = 0


def fit_many(
    formulas: str | Iterable[str],
    data: Any,
    estimator: Estimator,
    options: SampleOptions,
    many: ManyOptions,
    *,
    controls: str | Iterable[str] | None,
    fit_together: FitTogether,
    offsets: tuple[Variable, ...] = (),
) -> ManyModels:
    """Expand the formulas, find the models that have the same rows, and fit each such group in each subsample."""
    written = written_models(formulas, as_literal(controls, data))
    # One model may have been spelt in two ways.
    written = [alike[0] for alike in grouped(written, lambda model: replace(parse_model(*model), formula=""))]
    specs = [replace(parse_model(*model), offsets=offsets) for model in written]
    key, common = _split_key(many.split, data), flag(many.common_sample, "common_sample")
    if flag(many.full_sample, "full_sample") and not key:
        raise FwlError("full_sample adds the whole sample to the parts that split= makes, so it needs split=.")
    drops = one_of(options.singletons, "singletons", ("drop", "keep")) == "drop"
    source = open_once(specs, data, estimator, options, key)
    grouper = Grouper(specs, source, estimator, replace(options, singletons="keep") if key else options)
    with reading_once():
        groups = [grouper.in_common()] if common else list(grouper.on_own_rows(will_split=bool(key)))
        samples, notes = _by_subsample(groups, key, full=many.full_sample, drop_singletons=drops)

    ended: list[_Ended] = []
    for own_groups in samples.values():
        by_member: dict[int, _Ended] = {}
        for group in own_groups:
            by_member |= _fit_group(group, specs, estimator, fit_together, common=common)
        ended += [by_member[member] for member in range(len(specs))]
    return _gathered(named_models(written, specs, list(samples)), ended, notes)


def _split_key(split: str | Sequence[str] | None, data: Any) -> Key:
    """The ids whose cells are the subsamples; none without a split."""
    if split is None:
        return ()
    names = [name.removeprefix("~").strip() for name in name_list(split, "split")]  # fixest writes split = ~region
    keys = parse_keys(names, lambda: column_names(data, {}), argument="split")
    return crossed_key(keys)


def _by_subsample(
    groups: list[ModelGroup], key: Key, *, full: bool, drop_singletons: bool
) -> tuple[dict[str, list[ModelGroup]], list[str]]:
    """The groups in each subsample, under its name, and a note on any rows that are in none."""
    usable = [group.sample for group in groups if isinstance(group.sample, Sample)]
    if not key or not usable:
        return {"": groups}, []
    split = Subsamples.of(key, usable[0])
    count = (split.levels.size + full) * sum(len(group.members) for group in groups)
    refuse_too_many(count, f"The {split.levels.size:,} levels of '{split.levels.name}' make")
    note = f"'{split.levels.name}' is missing or infinite in {split.lacking:,} rows, which are in no subsample."
    return _subsamples(groups, split, full=full, drop_singletons=drop_singletons), [note] if split.lacking else []


def _subsamples(
    groups: list[ModelGroup], split: Subsamples, *, full: bool, drop_singletons: bool
) -> dict[str, list[ModelGroup]]:
    """The groups in each subsample, under its name."""
    key, labels = split.levels.key, split.levels.names()
    codes: dict[str, int | None] = {FULL_SAMPLE: None} if full else {}
    for code in split.codes:
        own = labels[code] if len(key) > 1 else [labels[code]]
        name = ", ".join(f"{variable.name} = {label_of(label)}" for variable, label in zip(key, own, strict=True))
        codes[f"{name} ({len(codes) + 1})" if name in codes else name] = code

    def part(group: ModelGroup, code: int | None, name: str) -> ModelGroup:
        if not isinstance(group.sample, Sample):
            return group
        build = partial(split.part, group.sample, code, name, drop_singletons=drop_singletons)
        return attempt(group.members, build, refusal=FwlError)

    return {name: [part(group, code, name) for group in groups] for name, code in codes.items()}


def _fit_group(
    group: ModelGroup, specs: Sequence[Spec], estimator: Estimator, fit_together: FitTogether, *, common: bool
) -> dict[int, _Ended]:
    if not isinstance(group.sample, Sample):
        return {member: _Ended(None, group.sample, []) for member in group.members}
    ended, rows = {}, digest_of_rows(group.sample.scans)
    for members in grouped(group.members, lambda member: specs[member].effects):
        sample = with_fewer_effects(group.sample, specs[members[0]].effects)
        view = partial(as_seen_by, sample=sample, keys=estimator.keys, common=common)
        runs = [ModelRun(specs[one], view(specs[one]), []) for one in members]
        fit_together(runs, sample, estimator)
        for member, run in zip(members, runs, strict=True):
            # A notice on the group's sample that starts with a variable's name is about the models that have it.
            others = tuple(f"'{variable.name}'" for variable in sample.missing.keys() - run.sample.missing.keys())
            notices = [notice for notice in group.notices if not notice.startswith(others)]
            ended[member] = _Ended(run.result, run.refusal, notices + run.notices, rows, run.sample.nobs)
    return ended


def _gathered(names: list[ModelName], ended: list[_Ended], notes: list[str]) -> ManyModels:
    """Set the refused models aside, unless all are, and tell the user what there is to tell."""
    refused = {name.label: one.refusal for name, one in zip(names, ended, strict=True) if one.refusal}
    if len(refused) == len(names):
        (label, error), *others = refused.items()
        if others:
            error.args = (f"No model can be fitted. In '{label}': {error}",)
        raise error
    fitted = [(name, one) for name, one in zip(names, ended, strict=True) if not one.refusal]
    about: dict[str, list[str]] = {}
    for name, one in fitted:
        for notice in dict.fromkeys(one.notices):
            about.setdefault(notice, []).append(name.label)
    for notice, labels in about.items():
        warn(notice if len(labels) == len(fitted) else f"In {listing(labels, 3)}: {notice}")

    models = ManyModels(
        names=[replace(name, rows=one.rows, nobs=one.nobs) for name, one in fitted],
        results=[one.result for _, one in fitted],
        failed={label: str(error) for label, error in refused.items()},
        split_notes=notes,
    )
    # Between outcomes other rows are no surprise. Between steps, they pass for the effect of the step.
    for note in (*models.failure_notes, *notes, *models.differing_rows(lambda name: (name.sample, name.outcome))):
        warn(note)
    return models
