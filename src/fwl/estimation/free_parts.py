"""What a fit leaves open, and the other rows whose predictions that would move."""

from __future__ import annotations

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate, solve
from fwl.projection.dummies import moved_rows
from fwl.projection.reader import Reader
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition

# A row breaks a collinearity of the fit if it is off by this many times the noise of a typical row.
_BROKEN_OVER_NOISE = 1e3
# Its effects are not pinned down if a free direction moves their sum by this share of its parts.
_MOVED = 1e-5


class FreeParts:
    """The collinear columns and the free directions of the effects. It is small enough to send to a worker."""

    def __init__(self, estimate: Estimate) -> None:
        design, effects = estimate.design, estimate.design.swept.effects
        self.relations = [solve(design, column, estimate.regressors, []).residual for column in estimate.dependent]
        self.slack = [_BROKEN_OVER_NOISE * noise_in_row(design, relation) for relation in self.relations]
        self.nestings = [] if effects is None else effects.structure.nestings
        self.directions = None if effects is None or effects.only_constants_are_free else effects.free_directions
        self.least_movement = 0.0 if effects is None else effects.least_movement

    def unidentified(self, reader: Reader, partition: SamplePartition) -> np.ndarray:
        """Which rows break a collinearity, or combine levels or move slopes in a way that the fit says nothing of."""
        found, layout = np.zeros(partition.size, bool), reader.layout
        if self.relations:
            found |= (np.abs(rows_of(reader, partition, np.column_stack(self.relations))) > self.slack).any(axis=1)
        if layout is not None and self.directions is not None:
            found |= moved_rows(layout.dummies(partition), self.directions, _MOVED, self.least_movement)
            found |= layout.unseen_slopes(partition)
        for nesting in self.nestings:
            found |= nesting.parents[partition.codes(nesting.fine)] != partition.codes(nesting.coarse)
        return found


def noise_in_row(design: Design, combination: np.ndarray) -> float:
    """The rounding error of a combination of the columns in a typical row."""
    return float(design.factor.noise @ np.abs(combination) / np.sqrt(design.total_weight or design.sample.size))
