"""`Fits`, which `regress_many` returns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from fwl.api.coefficients import Summarised
from fwl.api.formula_result import FormulaResult
from fwl.checks import described, flag
from fwl.errors import FwlError, UnknownName, unknown
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.family import AdjustedFamily, adjust_family
from fwl.models.many.record import ManyModels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableContents
    from fwl.present.term_names import Choice

R = TypeVar("R", bound=FormulaResult)


class NoSuchModel(UnknownName, KeyError):
    """A label or a position that none of the fits has."""

    __str__ = UnknownName.__str__  # a KeyError would quote the message


class Fits(Summarised, Mapping[str, R]):
    """Several fits in order, by label or by position. Get them from `regress_many`.

    A label is the outcome if only that differs and otherwise the formula, followed by any subsample.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, models: ManyModels, estimator: Estimator) -> None:
        self._models = models
        self._estimator = estimator
        self._by_label: dict[str, R] = {name.label: fit for name, fit in zip(models.names, models.results, strict=True)}
        self._family: AdjustedFamily | None = None

    def __len__(self) -> int:
        return len(self._by_label)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_label)

    def __contains__(self, label: object) -> bool:
        return label in self._by_label

    @overload
    def __getitem__(self, key: str | int) -> R: ...

    @overload
    def __getitem__(self, key: slice | list[str | int]) -> Fits[R]: ...

    def __getitem__(self, key: Any) -> R | Fits[R]:
        """One fit by its label, its formula or its position. A slice or a list of those gives several, as `Fits`."""
        if isinstance(key, str) and key in self._by_label:
            return self._by_label[key]
        if not isinstance(key, slice | list):
            return self._models.results[self._position(key)]
        chosen = range(len(self))[key] if isinstance(key, slice) else dict.fromkeys(map(self._position, key))
        if not chosen:
            raise FwlError(f"{key!r} picks none of the {len(self):,} fits.")
        return Fits(self._models.only(list(chosen)), self._estimator)

    @property
    def failed(self) -> dict[str, str]:
        """The models that could not be fitted, by label, with the reason."""
        return dict(self._models.failed)

    @property
    def notes(self) -> list[str]:
        """What is to be said of the fits together: models that failed, rows that differ, and any adjustment."""
        return [*self._models.notes, *([self._family.note] if self._family else [])]

    def coef(self) -> pd.DataFrame:
        """The coefficients, with a row for each term and a column for each fit."""
        return self._side_by_side(lambda fit: fit.coef())

    def se(self) -> pd.DataFrame:
        """The standard errors, laid out like `coef()`."""
        return self._side_by_side(lambda fit: fit.se())

    def pvalue(self) -> pd.DataFrame:
        """The p-values before any adjustment, laid out like `coef()`."""
        return self._side_by_side(lambda fit: fit.pvalue())

    def adjust(
        self, method: str = "romano-wolf", terms: Choice | None = None, *, reps: int = 9999, seed: int | None = 0
    ) -> Fits[R]:
        """The same fits, with p-values that are adjusted for testing some terms in all of them.

        `tidy()`, `table()`, `summary()` and `to_dict()` of the result show them.

        Args:
            method: `"romano-wolf"`, `"holm"` or `"bonferroni"` bound the chance of any false rejection; `"bh"` and
                `"by"` bound the expected share of false ones.
            terms: The family of tests, named as for `table`'s `keep`. By default every term but the intercept.
            reps, seed: The number of Romano-Wolf's draws, and their seed.
        """
        from fwl.present.term_names import INTERCEPT, choose

        fits = list(self.values())
        known = list(dict.fromkeys(term for fit in fits for term in fit._table.terms))
        if terms is None:
            chosen = [term for term in known if term != INTERCEPT] or known
        else:
            owners = {name: owner for fit in fits for name, owner in fit._table_column().owners.items()}
            chosen = choose(terms, "terms", known, owners)
        other = copy.copy(self)
        other._family = adjust_family(
            [fit._table for fit in fits],
            chosen,
            method,
            estimator=self._estimator,
            scores_of=lambda place, own: fits[place]._scores(own),
            reps=reps,
            seed=seed,
        )
        return other

    def tidy(self, level: float = 0.95, *, adjust: str | None = None, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each fit and term: `model`, `outcome`, any `sample`, the columns of `Fit.tidy()`, and `nobs`.

        After `adjust()` it has `p_adjusted` too. `adjust="holm"` is short for that, with every term in the family.
        `exponentiate` gives the ratios of Poisson and logit models.
        """
        import pandas as pd

        table = pd.DataFrame((self if adjust is None else self.adjust(adjust))._columns(level))
        return self[0]._as_ratios(table) if flag(exponentiate, "exponentiate") else table

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain Python data. `models` holds each fit's own `to_dict()`, with its label and any subsample."""
        models = []
        for place, (name, fit) in enumerate(zip(self._models.names, self.values(), strict=True)):
            about: dict[str, Any] = {"label": name.label} | ({"sample": name.sample} if name.sample else {})
            about |= fit.to_dict(level)
            for row in about["coefficients"] if self._family else ():
                row["p_adjusted"] = self._adjusted(place).get(row["term"], np.nan)
            models.append(about)
        adjustment = {"adjustment": self._family.method} if self._family else {}
        return {"models": models, "failed": self.failed, **adjustment, "notes": self.notes}

    def table(self, format: str | None = None, **options: Any) -> Summary:
        """The fits side by side. The arguments are those of `fwl.table`."""
        from fwl.api.table import table

        return table(self, format, **options)

    def plot(self, terms: Choice | None = None, ax: Axes | None = None, **options: Any) -> Figure:
        """The fits' coefficients with their intervals. The arguments are those of `fwl.coefplot`."""
        from fwl.api.coefplot import coefplot

        return coefplot(self, terms, ax, **options)

    def summary(self, level: float = 0.95) -> Summary:
        """A line for each fit and term, then each fit's standard errors and losses, and the notes."""
        from fwl.present.many import summarise_many

        return summarise_many(self._columns(level), self.to_dict(level), level)

    def _columns(self, level: float) -> dict[str, list[Any]]:
        """Those of `tidy()`."""
        found: dict[str, list[Any]] = {}
        for place, (name, fit) in enumerate(zip(self._models.names, self.values(), strict=True)):
            own = fit._table.columns(level)
            count = len(own["term"])
            if self._family:
                own["p_adjusted"] = [self._adjusted(place).get(term, np.nan) for term in own["term"]]
            about = {"model": name.label, "outcome": name.outcome} | ({"sample": name.sample} if name.sample else {})
            own = {key: [value] * count for key, value in about.items()} | own | {"nobs": [name.nobs] * count}
            for key, values in own.items():
                found.setdefault(key, []).extend(values)
        return found

    def _adjusted(self, place: int) -> Mapping[str, float]:
        return self._family.pvalues[place] if self._family else {}

    def _for_table(self) -> TableContents:
        from fwl.present.many import table_contents

        columns = [replace(fit._table_column(), adjusted=self._adjusted(at)) for at, fit in enumerate(self.values())]
        return table_contents(self._models, columns, self._family)

    def _for_legend(self) -> dict[str, R]:
        from fwl.present.many import legends

        return dict(zip(legends(self._models), self.values(), strict=True))

    def _side_by_side(self, values: Callable[[R], pd.Series]) -> pd.DataFrame:
        import pandas as pd

        return pd.concat({label: values(fit) for label, fit in self.items()}, axis=1, names=["model"], sort=False)

    def _position(self, key: object) -> int:
        names = self._models.names
        if isinstance(key, Integral) and not isinstance(key, bool):
            if -len(names) <= int(key) < len(names):
                return int(key) % len(names)
            raise NoSuchModel(
                f"There is no position {key} among {len(names):,} fits. Labels are text: '{names[0].label}'."
            )
        if not isinstance(key, str):
            raise NoSuchModel(f"Choose a fit by its label or its position, not by {described(key)}.")
        if key in self._models.failed:
            raise NoSuchModel(f"'{key}' was not fitted. {self._models.failed[key]}")
        found = [place for place, name in enumerate(names) if name.label == key]
        found = found or [place for place, name in enumerate(names) if name.answers_to(key)]
        if len(found) > 1:
            raise NoSuchModel(f"'{key}' may mean {len(found):,} fits, such as '{names[found[0]].label}'. Name one.")
        if not found:
            raise NoSuchModel(unknown("model", key, self._by_label))
        return found[0]
