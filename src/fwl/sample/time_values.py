"""The labels of a column of times, as numbers or dates."""

from __future__ import annotations

import numpy as np

from fwl.data.raw import Raw, decoded, kind_of, sort_order, to_arrow, to_raw
from fwl.data.read import parse_times
from fwl.errors import FwlError


def time_values(times: Raw, name: str, dayfirst: bool | None = None) -> Raw:
    """Numbers and dates as they are, and categories and text as those that they stand for."""
    declared = None  # the ranks that an order of categories gives
    if kind_of(times) == "category":
        declared = np.argsort(sort_order(times))
        times = decoded(to_arrow(times))
    if kind_of(times) == "text":
        return _parsed(times, name, dayfirst)
    if declared is not None and kind_of(times) == "number" and (declared != np.argsort(sort_order(times))).any():
        raise FwlError(
            f"The categories of '{name}' are in another order than its numbers. Use numbers that rise with time."
        )
    return times


def _parsed(text: Raw, name: str, dayfirst: bool | None) -> Raw:
    text = to_arrow(text)
    times = to_arrow(to_raw(parse_times(text.combine_chunks(), name, dayfirst), name))
    if times.null_count:
        word = text.filter(times.is_null())[0].as_py()
        raise FwlError(f"'{name}' holds {word!r}, which is not a time. Make such values missing, or drop their rows.")
    return times
