"""From residuals to what the user asked for, and the reasons where there is nothing to give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fwl.data.ids import label_order
from fwl.errors import listing, warn
from fwl.kernels.layout import address
from fwl.linalg.noise import is_constant
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.moments import Moments
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING
from fwl.threads import map_threads

if TYPE_CHECKING:
    import pandas as pd

STATUSES = OK, NO_VALUES, TOO_SMALL, TOO_FEW, CONSTANT, SPANNED = (
    "ok",
    "no usable rows",
    "fewer rows than min_size",
    "too few rows for the controls and effects",
    "constant",
    "spanned by the controls and effects",
)


def statuses(moments: Moments, min_size: int) -> np.ndarray:
    """Each group's and signal's position in `STATUSES`."""
    spare = moments.rows - moments.singletons - moments.control_rank - np.fmax(moments.absorbed_rank, 0)
    sizes = np.abs(moments.mean) * np.sqrt(moments.weight)
    # The first that holds is the status.
    causes = {
        NO_VALUES: moments.rows == 0,
        TOO_SMALL: moments.rows < min_size,
        OK: moments.xx > 0,
        TOO_FEW: spare <= np.isnan(moments.absorbed_rank),
        CONSTANT: is_constant(sizes, np.sqrt(np.maximum(moments.total, 0.0))),
    }
    positions = [STATUSES.index(status) for status in causes]
    return np.select(list(causes.values()), positions, default=STATUSES.index(SPANNED))


@dataclass(frozen=True)
class Rescaling:
    """How much of the projection stays in, and whether the result is standardized."""

    kept: float
    standardize: bool

    def scales(self, rows: np.ndarray, weight: np.ndarray, total: np.ndarray, left: np.ndarray) -> np.ndarray:
        """What the result is multiplied by, given its sums of squares before and after; NaN where nothing is left."""
        if not self.standardize:
            return np.where(left > 0, 1.0, np.nan)
        with np.errstate(all="ignore"):
            variance = (self.kept**2 * total + (1 - self.kept**2) * left) / weight * rows / (rows - 1)
            return np.where((left > 0) & (rows > 1), variance**-0.5, np.nan)

    def of_groups(
        self, grouped: GroupedDesign, signals: Sequence[Signal], moments: Moments
    ) -> Callable[[SamplePartition, np.ndarray, int], np.ndarray]:
        """What finishes a partition's residuals in place. It is small enough to send to a worker."""
        left = np.where(moments.rows < grouped.model.min_size, 0.0, moments.xx)
        scales = np.ascontiguousarray(self.scales(moments.rows, moments.weight, moments.total, left).T)
        centres = np.ascontiguousarray(moments.mean.T * self.standardize)
        touched = np.flatnonzero(((scales != 1) & (moments.rows.T > 0)).any(axis=1) | bool(self.kept)).tolist()

        def apply(partition: SamplePartition, out: np.ndarray, threads: int) -> np.ndarray:
            from fwl.kernels.picking import rescale

            def one(j: int) -> None:
                values = signals[j].window(partition, 0, out.shape[1]) if self.kept else None
                rescale(out[j], groups, address(values), self.kept, centres[j], scales[j])

            if touched and partition.size:
                groups = partition.spread(grouped.groups(partition), 0)
                map_threads(one, touched, threads)
            return out

        return apply


def losses(grouped: GroupedDesign, names: Sequence[str], moments: Moments) -> list[str]:
    """For each column that has values which become NaN: where, and why."""
    lost = (moments.rows > 0) & ((moments.xx == 0) | (moments.rows < grouped.model.min_size))
    lost[0] |= ~moments.rows.any(axis=0)
    causes = []
    for j in np.flatnonzero(lost.any(axis=0)).tolist():
        groups = np.flatnonzero(lost[:, j])
        status = STATUSES[statuses(Moments(*(field[groups[:1], j] for field in moments)), grouped.model.min_size)[0]]
        where = f" in {len(groups):,} of {len(lost):,} groups, such as {grouped.group_name(groups[0])}"
        causes.append(f"'{names[j]}'{where if grouped.model.by and status != NO_VALUES else ''} ({status})")
    return causes


def warn_of_losses(causes: Sequence[str], sample: Sample) -> None:
    """One notice for them all. Rows that lack a control, an effect or a group may be why too few are left."""
    if causes:
        more = f"; and {len(causes) - 3:,} more columns" if len(causes) > 3 else ""
        gaps = listing(variable.name for variable in sample.missing)
        unusable = f" {sample.dropped_rows[MISSING]:,} rows are unusable, as they lack {gaps}." if gaps else ""
        warn(f"The result is NaN for {'; '.join(causes[:3])}{more}.{unusable}")


def group_table(grouped: GroupedDesign, names: Sequence[str], moments: Moments) -> pd.DataFrame:
    """A row per column and group."""
    import pandas as pd

    by, codes = grouped.model.by, statuses(moments, grouped.model.min_size)
    order = label_order(grouped.levels[by].labels) if by else np.zeros(1, np.intp)
    with np.errstate(all="ignore"):
        undefined = [STATUSES.index(status) for status in (NO_VALUES, TOO_SMALL, CONSTANT)]
        shares = np.where(np.isin(codes, undefined), np.nan, moments.xx / moments.total)
    table = {"column": np.repeat(np.array(names, object), len(order))}
    if by:
        table["group"] = pd.Series(grouped.levels[by].names()).take(np.tile(order, len(names))).array
    table["nobs"] = moments.rows[order].T.ravel().astype(np.int64)
    table["surviving_share"] = shares[order].T.ravel()
    table["status"] = np.array(STATUSES, object)[codes[order].T.ravel()]
    return pd.DataFrame(table)
