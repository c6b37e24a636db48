"""What a fit leaves open, and the other rows whose predictions that would move."""

from __future__ import annotations

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate, solve
from fwl.projection.free_effects import BROKEN_OVER_NOISE, FreeEffects
from fwl.projection.reader import Reader
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition


class FreeParts:
    """The collinear columns and the free directions of the effects. It is small enough to send to a worker."""

    def __init__(self, estimate: Estimate) -> None:
        design = estimate.design
        self.relations = [solve(design, column, estimate.regressors, []).residual for column in estimate.dependent]
        self.slack = [BROKEN_OVER_NOISE * noise_in_row(design, relation) for relation in self.relations]
        self.effects = FreeEffects(design.swept.effects)

    def unidentified(self, reader: Reader, partition: SamplePartition) -> np.ndarray:
        """Which rows break a collinearity, or combine levels or move slopes in a way that the fit says nothing of."""
        found = self.effects.unidentified(reader, partition)
        if self.relations:
            found |= (np.abs(rows_of(reader, partition, np.column_stack(self.relations))) > self.slack).any(axis=1)
        return found


def noise_in_row(design: Design, combination: np.ndarray) -> float:
    """The rounding error of a combination of the columns in a typical row."""
    return float(design.factor.noise @ np.abs(combination) / np.sqrt(design.total_weight or design.sample.size))
