"""The arguments that describe a rolling window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fwl.checks import column_name, whole_number
from fwl.errors import FwlError
from fwl.formula.variable import column
from fwl.models.panel import parse_min_size

if TYPE_CHECKING:
    from fwl.projection.grouped.windows import WindowRule


def parse_window(
    *, window: int | str | None, halflife: float | str | None, time: str | None, lag: int | None, min_size: int | None
) -> WindowRule | None:
    """The rolling window that the public arguments describe, if any."""
    lag = 0 if lag is None else whole_number(lag, "lag", least=0)
    if halflife is not None:
        raise FwlError("halflife= is not available.")
    if window is None:
        if time is not None or lag:
            raise FwlError("time= and lag= have no effect without window=. For a projection per date, use by=.")
        return None
    if time is None:
        raise FwlError("window= needs time=, the column that puts the rows in order.")
    from fwl.projection.grouped.windows import WindowRule

    order, length = column(column_name(time, "time")), whole_number(window, "window", least=2)
    return WindowRule(time=order, length=length, min_size=parse_min_size(min_size, default=length), lag=lag)
