"""How the error of the estimated effects bears on each row, to first order in one over the levels' sizes.

With S for a level's expected information and Q for the variance of its score, the error of its effect has variance
Q / S². Q equals S unless there are analytic weights. The errors of two effects add.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.design import Design, design_of
from fwl.estimation.incidental.history import History, earlier_scores
from fwl.estimation.likelihood.blocks import in_block, over_blocks
from fwl.estimation.likelihood.families import Family, Logit
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.working import WeightsAtIndex, users_weight
from fwl.projection.reader import Block
from fwl.sample.partition import BlockRange, Levels, SamplePartition

# Information that underflows is raised to this.
_LEAST_INFORMATION = 1e-100


@dataclass(frozen=True, eq=False, kw_only=True)
class _ExpectedInformation(WeightsAtIndex):
    """Weights of each row's expected information at an index."""

    @property
    def name(self) -> str:
        return "expected information"

    def of(self, partition: SamplePartition) -> np.ndarray:
        one, zero = _both_scores(self.problem.family, self.index.rows(partition))
        information = np.maximum(-one * zero, _LEAST_INFORMATION)
        return information if partition.counts is None else information * partition.counts


def expected_design(maximum: Maximum) -> Design:
    """A design that starts with the regressors, under the expected information. A logit's is the observed one."""
    sample, problem = maximum.sample, maximum.problem
    if isinstance(problem.family, Logit):
        return maximum.design
    prior = users_weight(sample)
    weights = _ExpectedInformation(problem=problem, index=maximum.index, prior=prior, centre=sample.typical_weight)
    return design_of(sample.with_weights(weights), problem.regressors, problem.effects)


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectErrors:
    """It takes blocks of the expected design's sample, and can be sent to a worker."""

    family: Family
    index: LinearIndex
    levels: Sequence[Levels]
    inverses: Sequence[np.ndarray]  # for each effect, 1 / S by level
    variances: Sequence[np.ndarray]  # and Q / S²; the same object if there are no analytic weights
    earlier: tuple[int, Column] | None  # the position of the units' effect, and `earlier_scores`

    def variance(self, block: BlockRange) -> np.ndarray:
        """The variance of the error of each row's effects."""
        return self._summed(self.variances, block)

    def leverage(self, block: BlockRange) -> np.ndarray:
        """Each row's share of the information on its effects. A row with a frequency counts as that many."""
        return self._summed(self.inverses, block) * block.weights

    def feedback(self, block: BlockRange) -> np.ndarray | float:
        """The part of each row's error that its unit's earlier outcomes made, which its regressors may depend on."""
        if self.earlier is None:
            return 0.0
        unit, scores = self.earlier
        return in_block(scores, block) * self.inverses[unit].take(block.codes(self.levels[unit]))

    def pull(self, block: BlockRange) -> np.ndarray:
        """The column whose regression on the design, under the expected information, is minus the index's bias."""
        eta, variance = self.index.in_block(block), self.variance(block)
        bends = self.family.bend(eta)
        pull = bends * variance / 2 + self.feedback(block)
        if self.variances is not self.inverses and not isinstance(self.family, Logit):
            # A probit's observed information moves with its score. That cancels only if a level's weights are equal.
            one, zero = _both_scores(self.family, eta)
            pull += (bends - one - zero) * (variance - block.counts * self._summed(self.inverses, block))
        return pull

    def _summed(self, tables: Sequence[np.ndarray], block: BlockRange) -> np.ndarray:
        first, *others = (table.take(block.codes(one)) for one, table in zip(self.levels, tables, strict=True))
        return sum(others, first)


def effect_errors_of(maximum: Maximum, design: Design, history: History | None) -> EffectErrors:
    """The errors of one or two effects with no slopes. `design` is the maximum's `expected_design`."""
    effects, rules = design.swept.effects, maximum.sample.rules
    assert effects is not None
    levels, masses = effects.layout.levels, [basis.weights for basis in effects.layout.bases]
    inverses = [1 / mass for mass in masses]
    if len(levels) == 2:  # each connected set beyond the first takes up a level of the second effect
        inverses[1] *= (effects.rank.value - levels[0].size) / (levels[1].size - 1)
    variances = inverses
    if rules.weight is not None and not rules.frequency:
        variances = [own * q / mass for own, q, mass in zip(inverses, _score_variances(design), masses, strict=True)]
    earlier = None
    if history is not None:
        earlier = effects.layout.absorbed.index(history.unit), earlier_scores(maximum, history)
    return EffectErrors(
        family=maximum.problem.family,
        index=maximum.index,
        levels=levels,
        inverses=inverses,
        variances=variances,
        earlier=earlier,
    )


@dataclass(frozen=True, kw_only=True)
class CoefficientBias:
    """The first-order bias of the coefficients, as estimated at some index."""

    step: np.ndarray  # what must be added to each coefficient
    feedback: np.ndarray  # the part of that which is due to earlier outcomes
    leverage: float  # the mean of `EffectErrors.leverage`, weighted by itself


def bias_at(maximum: Maximum, history: History | None) -> CoefficientBias:
    """The bias at an index whose effects fit best."""
    design, count = expected_design(maximum), len(maximum.problem.regressors)
    errors, frequencies = effect_errors_of(maximum, design, history), maximum.sample.rules.frequency

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        sums, leverages = np.zeros((2, count)), np.zeros(2)
        for block in blocks:
            rows = block.range
            assert rows.weights is not None
            sums[0] += ((errors.pull(rows) * rows.weights) @ block.values)[:count]
            if history is not None:
                sums[1] += ((errors.feedback(rows) * rows.weights) @ block.values)[:count]
            leverage = errors.leverage(rows)
            leverages += leverage @ (leverage / rows.counts if frequencies else leverage), leverage.sum()
        return [sums, leverages]

    sums, (squares, total) = design.swept.reduce(work, weighted=False, also=maximum.problem.variables)
    step, feedback = design.factor.slopes(sums)
    return CoefficientBias(step=step, feedback=feedback, leverage=float(squares / total))


def _score_variances(design: Design) -> list[np.ndarray]:
    """For each effect, Q by level under analytic weights."""
    layout = design.swept.reader.layout
    assert layout is not None

    def work(blocks: Iterator[BlockRange]) -> list[np.ndarray]:
        sums = [np.zeros(one.size) for one in layout.levels]
        for block in blocks:
            assert block.weights is not None
            for own, one in zip(sums, layout.levels, strict=True):
                np.add.at(own, block.codes(one), block.weights * block.counts)
        return sums

    return over_blocks(design.sample, work, layout.variables)


def _both_scores(family: Family, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A binary family's score of a one, and of a zero. Minus their product is the expected information."""
    one, zero = (family.derivatives(np.full(len(eta), outcome), eta).score for outcome in (1.0, 0.0))
    return one, zero
