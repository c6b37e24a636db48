"""A likelihood model's predictions for new rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.checks import one_of
from fwl.estimation import predict as linear
from fwl.estimation.likelihood.blocks import BLOCK_ROWS, in_block
from fwl.estimation.likelihood.problem import Problem, check_exposure
from fwl.estimation.likelihood.rows import SCALES
from fwl.estimation.solve import Estimate
from fwl.sample.partition import SamplePartition


def predict(problem: Problem, estimate: Estimate, data: Any, scale: str) -> Any:
    """The working regression's predictions plus the offset, on the scale of the link or of the outcome."""
    on_link, family, offset = one_of(scale, "scale", SCALES) == "link", problem.family, problem.offset

    def finish(partition: SamplePartition, eta: np.ndarray) -> np.ndarray:
        if offset is not None:
            for block in partition.block_ranges(BLOCK_ROWS):
                check_exposure(offset, block)
                eta[block.start : block.stop] += in_block(offset, block)
        with np.errstate(over="ignore"):
            return eta if on_link else family.mean(eta)

    return linear.predict(estimate, data, finish, also=() if offset is None else offset.variables)
