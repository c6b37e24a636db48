"""What a fit leaves open of its absorbed effects, and how far another row may stray and still be identified."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fwl.projection.dummies import moved_rows
from fwl.projection.reader import Reader
from fwl.sample.partition import SamplePartition

if TYPE_CHECKING:
    from fwl.projection.effects import Effects

# A row breaks a collinearity of the fit if it is off by this many times the noise of a typical row.
BROKEN_OVER_NOISE = 1e3
# Its effects are not identified if a free direction moves their sum by this share of its parts.
MOVED = 1e-5


class FreeEffects:
    """The ways to move the effects that no fitted row sees. It is small enough to send to a worker.

    Attributes:
        directions: A column for each way; None if no row can see one either.
    """

    def __init__(self, effects: Effects | None) -> None:
        self.directions = None if effects is None or effects.only_constants_are_free else effects.free_directions
        self.least_movement = 0.0 if effects is None else effects.least_movement
        self.nestings = [] if effects is None else effects.structure.nestings

    def unidentified(self, reader: Reader, rows: SamplePartition) -> np.ndarray:
        """Which rows combine levels, or move slopes, in a way that the fit says nothing about."""
        found, layout = np.zeros(rows.size, bool), reader.layout
        if layout is not None and self.directions is not None:
            found |= moved_rows(layout.dummies(rows), self.directions, MOVED, self.least_movement)
            found |= layout.unseen_slopes(rows)
        for nesting in self.nestings:
            found |= nesting.parents[rows.codes(nesting.fine)] != rows.codes(nesting.coarse)
        return found
