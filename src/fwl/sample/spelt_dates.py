"""Whole numbers that spell dates, as 2024, 20241, 202401 and 20240131 do."""

from __future__ import annotations

from typing import Any

import numpy as np


def spelt_calendar(numbers: np.ndarray, years: range) -> str | None:
    """Down to which of "year", "quarter", "month" and "day" all the numbers spell dates in these years; or None."""
    for calendar in ("year", "quarter", "month", "day"):
        parts = zip(_parts(numbers, calendar), (years, range(1, 13), range(1, 32)), strict=True)
        if all(np.min(part) in allowed and np.max(part) in allowed for part, allowed in parts):
            return calendar
    return None


def first_days(numbers: np.ndarray, calendar: str) -> np.ndarray:
    """The first day of what each number spells. A day that its month lacks runs on into the next."""
    years, months, days = _parts(numbers, calendar)
    return (12 * (years - 1970) + months - 1).view("M8[M]").astype("M8[D]") + (days - 1)


def _parts(numbers: np.ndarray, calendar: str) -> tuple[Any, Any, Any]:
    """The years, months and days that numbers would spell, if they went down to a calendar's unit."""
    if calendar == "day":
        return numbers // 10_000, numbers // 100 % 100, numbers % 100
    if calendar == "quarter":
        return numbers // 10, 3 * (numbers % 10) - 2, 1
    return (numbers // 100, numbers % 100, 1) if calendar == "month" else (numbers, 1, 1)
