"""Some columns of a sample, swept and factored: all that any regression among them needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.formula.spec import Absorbed
from fwl.kernels.layout import pad
from fwl.projection.factor import Factor, factorise, total_weight
from fwl.projection.reader import Reader
from fwl.projection.sweep import Swept, sweep_columns
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class Design:
    """The factor of some columns net of absorbed effects. No column has a role: any may be an outcome."""

    factor: Factor
    effects: tuple[Absorbed, ...]
    # The rank of anything else that was taken out of the columns beforehand, and so costs degrees of freedom.
    removed_rank: int = 0

    @property
    def swept(self) -> Swept:
        """The columns net of the absorbed effects."""
        return self.factor.swept

    @property
    def sample(self) -> Sample:
        """The rows in use."""
        return self.swept.sample

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column, by position."""
        return self.swept.reader.columns

    @property
    def constant(self) -> list[int]:
        """The position of the intercept, which comes first; empty if there is none."""
        return [0] if self.columns[0] is CONSTANT else []

    @property
    def centred(self) -> bool:
        """Whether there is an intercept or an absorbed effect, so that the columns are centred."""
        return bool(self.constant or self.effects)

    @property
    def absorbed_rank(self) -> int:
        """The rank of the absorbed effects, and of what was removed beforehand."""
        return (self.swept.effects.rank.value if self.swept.effects else 0) + self.removed_rank

    @property
    def total_weight(self) -> float:
        """The sum of the weights; 0 if the columns are not centred."""
        return total_weight(self.swept, self.factor.r)

    def unit(self, column: int) -> np.ndarray:
        """The combination of columns that picks one."""
        combination = np.zeros(len(self.columns))
        combination[column] = 1.0
        return combination

    def only(self, columns: Sequence[int]) -> Design:
        """The design of some of these columns, in this order. No row is read. The constant must stay first."""
        kept = list(columns)
        swept = some_of(self.swept, kept, [self.columns[column] for column in kept])
        r = np.asarray(np.linalg.qr(self.factor.r[:, kept], mode="r"))
        return replace(self, factor=replace(self.factor, swept=swept, r=r, noise=self.factor.noise[kept]))

    @cached_property
    def weighted_sums(self) -> np.ndarray:
        """Each swept column's weighted sum, and last the sum of the weights. It takes a pass over the rows."""
        return self.swept.weighted_sums()


def design_of(sample: Sample, columns: Sequence[Column], effects: Sequence[Absorbed]) -> Design:
    """Sweep any of a sample's effects out of any columns, and factor what is left. `CONSTANT` may only come first."""
    return Design(factorise(swept_of(sample, columns, effects)), tuple(effects))


def swept_of(sample: Sample, columns: Sequence[Column], effects: Sequence[Absorbed]) -> Swept:
    """Some columns net of any of a sample's effects."""
    projection = None
    if effects:
        from fwl.projection.structure import effects_of  # imports numba

        projection = effects_of(sample, effects)
    return sweep_columns(sample, columns, projection)


def some_of(swept: Swept, places: list[int], columns: Sequence[Column]) -> Swept:
    """The swept columns at some places, which `columns` name anew. No row is read."""
    whole = swept.reader
    reader = _ReaderOfSome(tuple(columns), whole.centres[places], whole.layout, by_entries=whole.by_entries)
    reader.take_table(whole.table, places)
    return replace(
        swept,
        reader=reader,
        totals=None if swept.totals is None else swept.totals[places],
        squares=None if swept.squares is None else swept.squares[places],
        gram=None if swept.gram is None else swept.gram[np.ix_(places, places)],
    )


class _ReaderOfSome(Reader):
    """A reader of some of another's columns. Their effects are copied when first needed, which for many is never."""

    _whole: tuple[np.ndarray | None, list[int]]

    def take_table(self, table: np.ndarray | None, places: list[int]) -> None:
        """Let `table` be some columns of a wider one."""
        del vars(self)["table"]
        vars(self)["_whole"] = table, places

    @cached_property
    def table(self) -> np.ndarray | None:
        whole, places = self._whole
        return None if whole is None else pad(whole[:, places])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_whole"} | {"table": self.table}
