"""A likelihood model's predictions for new rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.checks import one_of
from fwl.data.needs import Role, combine
from fwl.data.sources.opening import open_source
from fwl.data.table import Table
from fwl.estimation.likelihood.problem import BLOCK_ROWS, Problem, check_exposure, in_block
from fwl.estimation.likelihood.rows import SCALES
from fwl.estimation.predict import Predictor
from fwl.estimation.solve import Estimate
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import SampleRules, scan_partition


def predict(problem: Problem, estimate: Estimate, data: Any, scale: str) -> Any:
    """The working regression's predictions plus the offset, on the scale of the link or of the outcome."""
    on_link = one_of(scale, "scale", SCALES) == "link"
    linear, sample, offset = Predictor(estimate), estimate.design.sample, problem.offset
    rules = SampleRules(() if offset is None else tuple(offset.variables), states=sample.rules.states)

    def offsets(table: Table) -> np.ndarray:
        assert offset is not None
        values = rules.values(table)
        partition = SamplePartition(values, 0, scan_partition(values, rules, 1, streamed=False).mask(), None)
        found = np.empty(partition.size)
        for block in partition.block_ranges(BLOCK_ROWS):
            check_exposure(offset, block)
            found[block.start : block.stop] = in_block(offset, block)
        return partition.spread(found)

    def compute(position: int, table: Table) -> np.ndarray:
        eta = linear(position, table)
        if offset is not None:
            eta += offsets(table)
        with np.errstate(over="ignore"):
            return eta if on_link else problem.family.mean(eta)

    needs = combine(sample.needs(linear.rules.roles), sample.needs(rules.numbers, Role.NUMBER))
    return open_source(data, needs).per_row(compute, "predicted", needs, sample.threads)
