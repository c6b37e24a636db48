"""Where nothing is left of a signal, and why: as a warning, and as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.data.ids import label_order
from fwl.data.sources.source import Source
from fwl.errors import listing, warn
from fwl.kernels.group_solve import Moments
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.status import STATUS_BY_CODE, Status, overall_status, status_codes
from fwl.sample.labels import own_names
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING

if TYPE_CHECKING:
    import pandas as pd

# The columns that a warning names.
_MOST_NAMED = 3
# A signal with one of these has no variance of which a share could survive.
_WITHOUT_SHARE = (Status.NO_VALUES, Status.TOO_SMALL, Status.CONSTANT)


def describe_losses(grouped: GroupedDesign, names: Sequence[str], moments: Moments) -> list[str]:
    """For each signal that has values which become NaN, or none at all: where, and why."""
    min_size = grouped.model.min_size
    lost = (moments.rows > 0) & ((moments.xx == 0) | (moments.rows < min_size))
    losses = []
    for j in np.flatnonzero(lost.any(axis=0) | ~moments.rows.any(axis=0)).tolist():
        groups = np.flatnonzero(lost[:, j])
        status = (
            overall_status(moments.of_signal(j).of_groups(groups[:1]), min_size) if len(groups) else Status.NO_VALUES
        )
        where = ""
        if grouped.model.by and len(groups):
            where = f" in {len(groups):,} of {len(lost):,} groups, such as {grouped.group_name(groups[0])}"
        losses.append(f"'{names[j]}'{where} ({status})")
    return losses


def warn_of_losses(losses: Sequence[str], sample: Sample) -> None:
    """One warning for all signals. Rows that lack a control, an effect or a group may be why too few are left."""
    if not losses:
        return
    message = f"The result is NaN for {'; '.join(losses[:_MOST_NAMED])}"
    if len(losses) > _MOST_NAMED:
        message += f"; and {len(losses) - _MOST_NAMED:,} more columns"
    if lacking := listing(variable.name for variable in sample.missing):
        message += f". {sample.dropped_rows[MISSING]:,} rows are unusable, as they lack {lacking}"
    warn(f"{message}.")


def warn_of_unidentified(counts: Mapping[str, int]) -> None:
    """One warning for all signals, given each one's rows outside the universe that lack nothing but get NaN."""
    if not counts:
        return
    named = [f"'{name}' in {count:,}" for name, count in counts.items()]
    more = f", and {len(named) - _MOST_NAMED:,} more columns" if len(named) > _MOST_NAMED else ""
    warn(
        f"The result is NaN in rows outside fit_on that the fit does not identify: {', '.join(named[:_MOST_NAMED])}"
        f"{more}. Such a row has a level or a combination of controls that no fitted row of its group has, or lies "
        "in a group that has no result."
    )


def status_table(source: Source, grouped: GroupedDesign, names: Sequence[str], moments: Moments) -> pd.DataFrame:
    """A row per signal and group, in the order of the groups' labels."""
    import pandas as pd

    by, codes = grouped.model.by, status_codes(moments, grouped.model.min_size)
    order = label_order(grouped.levels[by].labels) if by else np.zeros(1, np.intp)
    with np.errstate(all="ignore"):
        shares = moments.xx / moments.total
    shares[np.isin(codes, [status.code for status in _WITHOUT_SHARE])] = np.nan

    def by_signal(values: np.ndarray) -> np.ndarray:
        return values[order].T.ravel()

    table: dict[str, Any] = {"column": np.repeat(np.array(names, object), len(order))}
    if by:
        table["group"] = pd.Series(own_names(source, grouped.levels[by])).take(np.tile(order, len(names))).array
    table["nobs"] = by_signal(moments.rows).astype(np.int64)
    table["surviving_share"] = by_signal(shares)
    table["status"] = np.array([str(status) for status in STATUS_BY_CODE], object)[by_signal(codes)]
    return pd.DataFrame(table)
