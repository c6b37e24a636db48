"""What is partialled out of signals, before any data is read."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fwl.formula.spec import Absorbed, Key, Term
from fwl.formula.variable import Variable
from fwl.sample.groups import Groups
from fwl.sample.scan import SampleRules
from fwl.sample.values import NOTHING_BEFOREHAND, Beforehand


@dataclass(frozen=True, kw_only=True)
class Partialling:
    """What is partialled out, and within which groups."""

    terms: tuple[Term, ...]
    intercept: bool
    effects: tuple[Absorbed, ...]
    by: Key
    weight: Variable | None
    min_size: int
    focal: tuple[Term, ...] = ()  # those of the terms whose slopes are reported
    universe: Variable | None = None  # true in the rows that are fitted on
    beforehand: Beforehand = NOTHING_BEFOREHAND

    @property
    def constant(self) -> bool:
        """Whether each group has a constant, of its own or within its effects."""
        return self.intercept or bool(self.effects)

    @property
    def crossed(self) -> tuple[Absorbed, ...]:
        """The effects of all the groups at once: each effect, or else the constant, crossed with the groups."""
        if not self.effects:
            return (Absorbed(self.by),) if self.by and self.intercept else ()
        crossed = (replace(effect, key=tuple(dict.fromkeys(self.by + effect.key))) for effect in self.effects)
        return tuple(dict.fromkeys(crossed))

    @property
    def columns(self) -> list[str]:
        """The names of the data's columns that it reads."""
        return list(self.rules(SampleRules()).needs)

    @property
    def has_lags(self) -> bool:
        """Whether it reads other periods, in a term, an effect, the weights or `where`."""
        variables = [*self.rules(SampleRules()).roles, *(variable for variable, _ in self.beforehand.roles)]
        return any(periods for variable in variables for _, periods in variable.dated_columns)

    def rules(self, also: SampleRules) -> SampleRules:
        """What a row must have. `also` holds an outcome, or the ids of a covariance."""
        variables = tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))
        keys = (self.by, *also.keys) if self.by else also.keys
        groups = Groups(self.by) if self.by else None
        also = replace(also, universe=self.universe, beforehand=self.beforehand)
        return replace(also, terms=variables, effects=self.crossed, keys=keys, weight=self.weight, groups=groups)
