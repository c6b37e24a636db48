"""What has been derived from some rows, kept so that it is made once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Memo:
    """Results by key, with those that hold under any weights kept apart.

    What it lacks it takes from a `shared` memo, or adds there. A pickle leaves that one behind.
    """

    shared: Memo | None = None
    _for_any_weights: dict[Hashable, Any] = field(default_factory=dict)
    _for_these_weights: dict[Hashable, Any] = field(default_factory=dict)

    def remember(self, key: Hashable, make: Callable[[], T], *, any_weights: bool = False) -> T:
        """What `make` gave the first time that `key` was asked for. With `any_weights`, other weights share it."""
        results = self._for_any_weights if any_weights else self._for_these_weights
        if key not in results:
            results[key] = make() if self.shared is None else self.shared.remember(key, make, any_weights=any_weights)
        return results[key]

    def for_other_weights(self) -> Memo:
        """A memo for the same rows, which shares the results that hold under any weights, later ones too."""
        return Memo(self.shared and self.shared.for_other_weights(), self._for_any_weights)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"shared": None}
