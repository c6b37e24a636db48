"""What the user names, as columns and absorbed effects of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fwl.checks import described, is_names, name_list
from fwl.columns.level_terms import level_terms_of
from fwl.errors import FwlError, IncompleteIds, listing, unknown
from fwl.formula.parse import parse_effects, parse_keys, parse_terms, split_outside
from fwl.formula.spec import Absorbed, Key, crossed_key, key_name
from fwl.inference.hypotheses.level_ranges import name_level_ranges
from fwl.models.regress import Regression
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

# One name, names joined by +, or a list of these.
Names = str | Sequence[str]


@dataclass(frozen=True)
class Group:
    """Some of a design's regressors and absorbed effects."""

    name: str
    columns: tuple[int, ...] = ()
    effects: tuple[Absorbed, ...] = ()


def joined(groups: Iterable[Group], name: str | None = None) -> Group:
    """Several groups as one."""
    groups = list(groups)
    return Group(
        " + ".join(group.name for group in groups) if name is None else name,
        tuple(dict.fromkeys(column for group in groups for column in group.columns)),
        tuple(dict.fromkeys(effect for group in groups for effect in group.effects)),
    )


def key_named(sample: Sample, names: Names, argument: str) -> Key:
    """The columns of the data that an argument names, as in `"firm"`, `"firm + year"` or a list, taken together."""
    keys = parse_keys(names, lambda: sample.source.names({}), argument=argument)
    if not keys:
        raise FwlError(f"{argument} is empty. Name at least one column.")
    return crossed_key(keys)


def levels_named(sample: Sample, names: Names, argument: str) -> Levels:
    """The combinations of those columns' values in the sample."""
    key = key_named(sample, names, argument)
    try:
        return sample.levels([key])[0]
    except FwlError as error:
        cause = "It needs a value in every row used: fill in its gaps." if isinstance(error, IncompleteIds) else error
        raise FwlError(
            f"Cannot {'label' if argument == 'label' else 'group'} the rows by '{key_name(key)}'. {cause}"
        ) from None


def require_least_squares(regression: Regression, what: str) -> None:
    """Refuse a fit with instruments."""
    if regression.spec.instruments:
        raise FwlError(
            f"{what} rests on least squares and is not valid for a fit with instruments. Apply it to fit.stage() "
            "or fit.reduced_form(), or use fit.test() for restrictions."
        )


def every_group(regression: Regression) -> list[Group]:
    """Each term, control and absorbed effect."""
    design, roles = regression.design, regression.roles
    regressors = [term for term in regression.spec.terms if term not in regression.spec.instruments]
    columns: dict[object, list[int]] = {term: [] for term in regressors}
    for position in roles.focal + roles.endogenous + roles.controls:
        columns[design.columns[position].term].append(position)
    terms = [Group(term.name, tuple(columns[term])) for term in regressors]
    return terms + [Group(effect.name, effects=(effect,)) for effect in design.effects]


def groups_of(regression: Regression, names: Names | Mapping[str, Names]) -> list[Group]:
    """A group for each name. A mapping gives a group for each of its keys."""
    if isinstance(names, Mapping) and names:
        return [joined(groups_of(regression, members), str(name)) for name, members in names.items()]
    if isinstance(names, Iterator):
        names = list(names)
    texts = name_list(names, "terms", allow_empty=True) if is_names(names) else []
    if not texts or not all(text.strip() for text in texts):
        raise FwlError(f"Name terms or absorbed effects of the fit, as in 'z + firm', not {described(names)}.")
    design, roles, known = regression.design, regression.roles, every_group(regression)
    regressors = roles.focal + roles.endogenous + roles.controls
    by_name = {design.columns[c].name: Group(design.columns[c].name, (c,)) for c in regressors}
    for group in known:  # a name may be both a term and an effect
        by_name[group.name] = joined([group, by_name.get(group.name, group)], group.name)
    found: list[Group] = []
    for text in texts:
        for piece in [text] if text in by_name else split_outside(text, "+"):
            found += [by_name[piece]] if piece in by_name else _respelt(regression, piece, by_name)
    return list(dict.fromkeys(found))


def _respelt(regression: Regression, text: str, by_name: dict[str, Group]) -> list[Group]:
    """What a name stands for if it is written otherwise than in the formula: `b:a`, `a*b`, `rel < -1`, or in quotes."""
    spec = regression.spec
    if text in ("Intercept", "1"):
        raise FwlError("The intercept cannot be singled out here. To test it, compare with a fit that has '0 +'.")
    if any(text == term.name for term in spec.instruments):
        raise FwlError(f"'{text}' is an instrument. It has a coefficient in fit.stage() and fit.reduced_form().")
    regressors = [term for term in spec.terms if term not in spec.instruments]
    with suppress(FwlError):
        matches = [[own.name for own in regressors if own.same_as(term)] for term in parse_terms(text)[0]]
        if matches and all(matches):
            return [by_name[names[0]] for names in matches]
    with suppress(FwlError):
        for asked in parse_effects(text):
            for effect in spec.effects:
                if set(asked.key) == set(effect.key) and set(asked.slopes) in (set(), set(effect.slopes)):
                    return [Group(effect.name, effects=(effect,))]
    if level_terms := level_terms_of(regression.design.columns):
        alias, ranges = name_level_ranges(text, level_terms, identified=by_name, taken=by_name)
        if levels := ranges.get(alias.strip("`")):
            return [joined((by_name[level] for level in levels), text)]
    raise unknown("term, control or absorbed effect", text, by_name)


def regressors_of(regression: Regression, names: Names) -> list[int]:
    """The columns that some terms or controls have coefficients on."""
    design, estimate = regression.design, regression.estimate
    tied = {part: column for column, parts in estimate.dependent.items() for part in parts}
    found: list[int] = []
    for group in groups_of(regression, names):
        if not group.columns:
            raise FwlError(f"'{group.name}' is absorbed, so it has no coefficient. Name a term or a control.")
        kept = [c for c in group.columns if design.columns[c].name not in regression.model.dropped]
        if not kept:
            raise FwlError(
                f"'{group.name}' has no coefficient: it is "
                f"{regression.model.dropped[design.columns[group.columns[0]].name]}."
            )
        found += kept
        for column in kept:
            if column in regression.roles.controls and column in tied and tied[column] not in group.columns:
                raise FwlError(
                    f"'{group.name}' has no coefficient of its own: it is collinear with "
                    f"'{design.columns[tied[column]].name}' and the other controls. Remove one of them."
                )
    return list(dict.fromkeys(found))


def regressor_of(regression: Regression, name: str) -> int:
    """The one column that a term or control has a coefficient on."""
    columns = regressors_of(regression, name)
    if len(columns) > 1:
        choices = listing(regression.design.columns[column].name for column in columns)
        raise FwlError(f"'{name}' has {len(columns)} coefficients, and this is about one. Choose from {choices}.")
    return columns[0]


def others_than(regression: Regression, columns: Iterable[int]) -> list[int]:
    """The fit's regressors but these."""
    left_out = set(columns)
    return [column for column in regression.estimate.regressors if column not in left_out]
