"""`FittedProjection` and `load`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fwl.checks import flag, name_list
from fwl.errors import FwlError, printable, unknown
from fwl.models.fitted.apply import Applier, applied_batches, apply_to
from fwl.models.fitted.record import ProjectionRecord
from fwl.models.fitted.stored import load_record, save_record
from fwl.threads import thread_count

if TYPE_CHECKING:
    from fwl.data.read.file import PathLike
    from fwl.data.sources.source import Columns


class FittedProjection:
    """Some columns' coefficients on controls and absorbed effects, to subtract from any rows. It holds no rows.

    `Projection.fit` and `fwl.load` make it.
    """

    def __init__(self, record: ProjectionRecord) -> None:
        if not isinstance(record, ProjectionRecord):
            raise FwlError("A FittedProjection comes from fwl.Projection(data, ...).fit(columns) or fwl.load(path).")
        self._applier = Applier(record)

    def __repr__(self) -> str:
        return printable(f"FittedProjection({self.columns}, fitted on {self._applier.record.description})")

    @property
    def columns(self) -> list[str]:
        """The columns that it residualizes."""
        return list(self._applier.names)

    @property
    def inputs(self) -> list[str]:
        """The other columns that new data must have: those of the controls, the effects and the groups."""
        return list(replace(self._applier.record, signals=()).needs)

    def transform(self, data: Any, columns: str | Iterable[str] | None = None, *, threads: int | None = None) -> Any:
        """The columns less their fitted values, in the data's frame type, with its rows and index.

        Args:
            data: As for `regress`. It needs no weights, and the fit's `where=` and `fit_on=` play no part.
            columns: Some of the fitted columns; by default all.
            threads: How many threads to use; by default one per core.

        A row gets NaN if it lacks a value. So does one with a level that the fit has not seen, or with a combination
        of levels and controls that the fit does not identify, and a warning counts those.
        """
        return apply_to(self._only(columns), data, thread_count(threads))

    def batches(
        self, data: Any, columns: str | Iterable[str] | None = None, *, threads: int | None = None
    ) -> Iterator[Columns]:
        """What `transform` gives, as consecutive batches of rows. Only a few are held at a time."""
        return applied_batches(self._only(columns), data, thread_count(threads))

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a file that `fwl.load` opens in this release and every later one. `force` replaces one that exists."""
        save_record(self._applier.record, path, flag(force, "force"))

    def _only(self, columns: str | Iterable[str] | None) -> Applier:
        names = self._applier.names if columns is None else name_list(columns, "columns")
        if names == self._applier.names:
            return self._applier
        signals = {signal.name: signal for signal in self._applier.record.signals}
        for name in names:
            if name not in signals:
                raise unknown("fitted column", name, signals)
        return Applier(replace(self._applier.record, signals=tuple(signals[name] for name in names)))


def load(path: PathLike) -> FittedProjection:
    """The projection in a file that `FittedProjection.save` wrote. No code from the file is run."""
    return FittedProjection(load_record(path))
