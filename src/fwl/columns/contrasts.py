"""How the levels of a categorical variable become columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.columns.level_values import as_whole
from fwl.data.raw import kind_of, sort_order
from fwl.errors import BadValues, listing
from fwl.formula.running import refusing_bad_options, run_code
from fwl.formula.variable import NO_OPTIONS, Variable
from fwl.sample.partition import Levels
from fwl.sample.values import looks_numeric

if TYPE_CHECKING:
    from formulaic.transforms.contrasts import Contrasts

# The code of the one level that an indicator picks, or a value for every level.
Contrast = int | np.ndarray

# Text that holds no more distinct whole numbers than this is taken for codes of categories.
_FEW_CODES = 20


def contrasts_of(variable: Variable, levels: Levels, *, reduced: bool) -> list[tuple[str, Contrast]]:
    """The suffix and the values of each column. `reduced` leaves out a base, which by default is the first level."""
    labels = _labels(variable, levels)
    order = sort_order(levels.labels[0]).tolist()
    if variable.contrasts in (None, NO_OPTIONS):
        return _dummies(labels, order, base=order[0] if reduced else None)
    with refusing_bad_options(variable):
        return _ContrastOptions.of(variable).columns(labels, order, reduced)


def names_contrasts(variable: Variable) -> bool:
    """Whether C() asks for contrasts that exist only beside a constant, such as differences from a base."""
    if variable.contrasts in (None, NO_OPTIONS):
        return False
    with refusing_bad_options(variable):
        return not _ContrastOptions.of(variable).is_matrix


def only_orders_levels(variable: Variable) -> bool:
    """Whether C() has `levels=` and no contrasts."""
    return variable.contrasts not in (None, NO_OPTIONS) and _ContrastOptions.of(variable).contrasts is None


def named_base(variable: Variable, levels: Levels) -> int | None:
    """The code of the level that the others are compared with; None under contrasts that have no such level."""
    with refusing_bad_options(variable):
        options = _ContrastOptions.of(variable)
        labels = _labels(variable, levels)
        order = options.ordered(labels, sort_order(levels.labels[0]).tolist())
        return options.base(labels, order)


def refuse_numbers_as_text(variable: Variable, levels: Levels) -> None:
    """Refuse a text column without C() that is mostly numbers, unless they are a few codes."""
    if variable.contrasts is not None or kind_of(levels.labels[0]) != "text":
        return
    labels = levels.names()
    words = [label for label in labels if not looks_numeric(label)]
    few_codes = len(labels) <= _FEW_CODES and all(str(label).isdigit() for label in labels)
    if 2 * len(words) < len(labels) and not few_codes:
        stray = f", with {listing(words, 3)} among them" if words else ""
        raise BadValues(
            f"'{variable.name}' holds numbers stored as text{stray}. Convert it to numbers, or write "
            f"C({variable.name}) if its {len(labels):,} values are categories.",
            column=variable.name,
        )


def _labels(variable: Variable, levels: Levels) -> list[Any]:
    """The levels' labels. Code gives doubles where a column has gaps, so its whole numbers are shown as such."""
    labels = levels.names()
    return labels if variable.code is None else list(map(as_whole, labels))


def _dummies(labels: list[Any], order: list[int], base: int | None) -> list[tuple[str, Contrast]]:
    if base is None or len(order) == 1:
        # A lone level is kept as a constant column, so that the term is reported as unidentified and does not vanish.
        return [(f"[{labels[code]}]", code) for code in order]
    return [(f"[T.{labels[code]}]", code) for code in order if code != base]


def _code_of(typed: Any, labels: list[Any]) -> int | None:
    """The level that was typed, by its value or else as it is printed, so that a date can be typed as text."""
    if typed in labels:
        return labels.index(typed)
    printed = [str(label).removesuffix(" 00:00:00") for label in labels]
    return printed.index(str(typed)) if str(typed) in printed else None


def _absent(role: str, typed: Any, labels: list[Any]) -> ValueError:
    return ValueError(f"{role} {typed!r} is not in the rows used, whose levels are {listing(labels)}.")


@dataclass(frozen=True)
class _ContrastOptions:
    """The further arguments of C()."""

    contrasts: Contrasts | None
    levels: list[Any] | None

    @classmethod
    def of(cls, variable: Variable) -> _ContrastOptions:
        from formulaic.transforms.contrasts import Contrasts, CustomContrasts

        # It has this name for the sake of Python's message on other arguments.
        def C(contrasts: Any = None, *, levels: Any = None) -> _ContrastOptions:
            if callable(contrasts) and not isinstance(contrasts, Contrasts):  # as in C(g, Sum)
                contrasts = contrasts()
            if isinstance(contrasts, str | int | float):
                raise ValueError(f"name a base as in C(g, Treatment({contrasts!r})).")
            if not (contrasts is None or isinstance(contrasts, Contrasts)):
                contrasts = CustomContrasts(contrasts)
            return cls(contrasts, None if levels is None else list(levels))

        C.__qualname__ = "C"
        args, keywords = run_code(variable, variable.contrasts or NO_OPTIONS)
        return C(*args, **keywords)

    @property
    def is_matrix(self) -> bool:
        """Whether the user typed each column's values."""
        from formulaic.transforms.contrasts import CustomContrasts

        return isinstance(self.contrasts, CustomContrasts)

    @property
    def _has_base(self) -> bool:
        from formulaic.transforms.contrasts import TreatmentContrasts

        return self.contrasts is None or isinstance(self.contrasts, TreatmentContrasts)

    def ordered(self, labels: list[Any], order: list[int]) -> list[int]:
        """The codes in the order of `levels=`, or else in their own."""
        if self.levels is None:
            return order
        codes = [_code_of(typed, labels) for typed in self.levels]
        present = [code for code in codes if code is not None]
        if unlisted := set(order).difference(present):
            raise ValueError(f"levels= leaves out {listing(labels[code] for code in order if code in unlisted)}.")
        if len(present) > len(order):
            raise ValueError("levels= names a level twice.")
        if None in codes and not self._has_base:  # the other levels' contrasts would shift
            raise _absent("the level", self.levels[codes.index(None)], labels)
        return present

    def base(self, labels: list[Any], order: list[int]) -> int | None:
        """The code of the base level, if these contrasts have one."""
        from formulaic.transforms.contrasts import UNSET, SASContrasts

        if not self._has_base:
            return None
        typed = getattr(self.contrasts, "base", UNSET)
        if typed is UNSET:
            end = -1 if isinstance(self.contrasts, SASContrasts) else 0
            typed = labels[order[end]] if self.levels is None else self.levels[end]
        code = _code_of(typed, labels)
        if code is None:
            raise _absent("the base", typed, [labels[code] for code in order])
        return code

    def columns(self, labels: list[Any], order: list[int], reduced: bool) -> list[tuple[str, Contrast]]:
        """The suffix and the values of each column."""
        order = self.ordered(labels, order)
        if self._has_base or len(order) == 1:
            return _dummies(labels, order, base=self.base(labels, order) if reduced else None)
        assert self.contrasts is not None
        listed = [labels[code] for code in order]
        matrix = self.contrasts.get_coding_matrix(listed, reduced_rank=reduced)
        pattern = self.contrasts.get_factor_format(listed, reduced_rank=reduced)
        by_code = matrix.to_numpy(float)[np.argsort(order)]
        return [(pattern.format(name="", field=name), by_code[:, j].copy()) for j, name in enumerate(matrix.columns)]
