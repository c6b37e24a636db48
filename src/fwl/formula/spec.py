"""What a model asks for, before any data is seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fwl.formula.variable import Variable

# Ids whose cells are the levels: (a,) for `a`, (a, b) for `a^b`.
Key = tuple[Variable, ...]

# The most columns of terms and controls that a model may have.
MOST_COLUMNS = 5000


def crossed_key(keys: Iterable[Key]) -> Key:
    """The key whose levels are the combinations of some keys' levels."""
    return tuple(dict.fromkeys(variable for key in keys for variable in key))


def key_name(key: Key) -> str:
    """A key as it is written."""
    return "^".join(variable.name for variable in key)


@dataclass(frozen=True)
class Term:
    """A product of variables. It gives one column, or several where a variable is categorical."""

    variables: tuple[Variable, ...]

    @property
    def name(self) -> str:
        """The term as it is written."""
        inside_calls = [variable.by_level.partner for variable in self.variables if variable.by_level]
        return ":".join(variable.name for variable in self.variables if variable not in inside_calls)

    @property
    def goes_by_level(self) -> bool:
        """Whether it has i() in it."""
        return any(variable.by_level for variable in self.variables)

    def same_as(self, other: Term) -> bool:
        """Whether two terms differ in the order of their variables at most."""
        return set(self.variables) == set(other.variables)


@dataclass(frozen=True)
class Absorbed:
    """An absorbed effect: for every level, a slope on each of `slopes` and, unless it is `g[[t]]`, an intercept."""

    key: Key
    slopes: tuple[Variable, ...] = ()
    intercepts: bool = True

    @property
    def name(self) -> str:
        """The effect as it is written."""
        if not self.slopes:
            return key_name(self.key)
        slopes = f"[{', '.join(slope.name for slope in self.slopes)}]"
        return key_name(self.key) + (slopes if self.intercepts else f"[{slopes}]")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """What it reads: its ids, and then its slopes."""
        return (*self.key, *self.slopes)


def span_constant(effects: Iterable[Absorbed]) -> bool:
    """Whether some effects take the place of the intercept."""
    return any(effect.intercepts for effect in effects)


@dataclass(frozen=True)
class Spec:
    """A parsed model."""

    formula: str
    outcome: Variable
    focal: tuple[Term, ...]
    controls: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    effects: tuple[Absorbed, ...]
    intercept: bool
    offsets: tuple[Variable, ...] = ()  # what a likelihood model's offset and exposure read
    # Where a lasso chose some columns of a control: the control, and the name of each as `offered_columns` gives it.
    chosen: frozenset[tuple[Term, str]] = frozenset()

    @property
    def terms(self) -> tuple[Term, ...]:
        """Every term but the outcome."""
        return self.focal + self.endogenous + self.controls + self.instruments
