"""Which coefficients lose their meaning when some columns are combinations of others."""

from __future__ import annotations

from collections.abc import Collection, Sequence


def tied_columns(parts: Sequence[int], controls: Collection[int]) -> list[int]:
    """Which of the columns that make up a redundant one have no coefficient of their own either.

    Among reported terms, leaving out the last is a choice of base, and the others keep a meaning. With a control among
    them no such choice is open.
    """
    return list(parts) if any(part in controls for part in parts) else []
