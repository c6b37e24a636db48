"""How the estimates of several models move together, from their scores on the rows or clusters that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.data.ids import unite
from fwl.data.needs import combine
from fwl.data.sources.source import Partitions
from fwl.errors import FwlError
from fwl.formula.spec import Key, crossed_key
from fwl.inference.covariance.cluster_sums import cluster_sums
from fwl.inference.covariance.clustered import Clustered, signed_subsets
from fwl.inference.covariance.estimator import Estimator, Iid
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.scores import ScoreProduct, Scores, block_scores
from fwl.projection.reader import Reader
from fwl.sample.cells import one_row_each
from fwl.sample.fingerprints import LEAVE_UNCHANGED
from fwl.sample.partition import SamplePartition
from fwl.sample.rereading import PartitionOpener
from fwl.sample.sample import add
from fwl.sample.shared_rows import digest_of_rows
from fwl.threads import single_blas

# The scores of this many rows times estimates are held at a time.
_VALUES_AT_ONCE = 1 << 22


def score_correlations(models: Sequence[Scores], estimator: Estimator) -> np.ndarray:
    """The correlations among the estimates of some models of the same data, one model's after another's.

    They are those of a multiplier bootstrap that gives each cluster, or else each row of the data, one weight in all
    the models. A row or cluster that a model lacks has a score of zero there.
    """
    plain = estimator.without_leverage
    with single_blas():
        if isinstance(plain, Clustered):
            products = _multiway_products(models, plain.keys)
        elif isinstance(plain, Iid | Hetero):
            products = _products_by_row(models, repeats=True)
        else:
            raise FwlError(
                "Romano-Wolf draws a weight for each row or cluster, which would lose the dependence over time or "
                "space that these standard errors allow for. Use 'holm', which holds under any dependence."
            )
    errors = np.sqrt(products.diagonal())
    return np.clip(products / errors / errors[:, None], -1.0, 1.0)


def _multiway_products(models: Sequence[Scores], ways: Sequence[Key]) -> np.ndarray:
    """The cross products of the scores under each way of clustering, less those of their overlap."""
    each_alone = sum(_products_by_cluster(models, key) for key in ways)
    products = np.array(each_alone)
    samples = [scores.sample for scores in models]
    for sign, subset in signed_subsets(ways):
        if all(one_row_each(sample, sample.levels(subset)) for sample in samples) and _same_rows(models):
            overlap = _products_by_row(models, repeats=False)
        else:
            overlap = _products_by_cluster(models, crossed_key(subset))
        products += sign * overlap
    return products if products.diagonal().min() > 0 else np.asarray(each_alone)


def _same_rows(models: Sequence[Scores]) -> bool:
    return len({digest_of_rows(scores.sample.scans) for scores in models}) == 1


def _products_by_cluster(models: Sequence[Scores], key: Key) -> np.ndarray:
    levels = [scores.sample.levels([key])[0] for scores in models]
    distinct = list(dict.fromkeys(levels))
    labels, places = unite([one.labels for one in distinct])
    place_of = dict(zip(distinct, places, strict=True))
    sums, first = np.zeros((sum(scores.count for scores in models), len(labels[0]))), 0
    for scores, own in zip(models, levels, strict=True):
        (found,) = cluster_sums(scores, [own])
        sums[first : first + scores.count, place_of[own]] = (found.scores / _units(scores)).T
        first += scores.count
    return sums @ sums.T


def _units(scores: Scores) -> np.ndarray:
    """About each estimate's standard error. In these units the products neither overflow nor vanish."""
    return np.sqrt(scores.bread.diagonal()) * np.sqrt(scores.rss / scores.df_resid)


@dataclass(frozen=True)
class _RowScores:
    """Makes one model's scores in any rows of the data. It is small enough to send to a worker."""

    reader: Reader
    products: tuple[ScoreProduct, ...]
    units: np.ndarray
    repeats: bool  # whether a row with a frequency weight is that many separate rows

    def among(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """A row for each estimate and a column for each of a range of the partition's rows, in the sample or not."""
        found = np.zeros((len(self.units), stop - start))
        first, last = (start, stop) if partition.rows is None else np.searchsorted(partition.rows, [start, stop])
        for block in self.reader.blocks(partition.block_ranges(self.reader.block_rows, int(first), int(last))):
            rows = block.range
            factors = 1 / np.sqrt(rows.counts) if self.repeats and rows.counts is not None else 1.0
            places = partition.positions(np.arange(rows.start, rows.stop)) - start
            found[:, places] = block_scores(block, self.products, factors)
        return found / self.units[:, None]


def _products_by_row(models: Sequence[Scores], *, repeats: bool) -> np.ndarray:
    """One pass over the data, in which each model sees its own rows."""
    samples = [scores.sample for scores in models]
    repeats &= samples[0].rules.frequency
    makers = [_RowScores(scores.swept.reader, scores.products, _units(scores), repeats) for scores in models]
    count = sum(scores.count for scores in models)

    def of_partition(partitions: Sequence[SamplePartition]) -> np.ndarray:
        products, rows = np.zeros((count, count)), partitions[0].values.table.size
        step = max(_VALUES_AT_ONCE // count, 1)
        for start in range(0, rows, step):
            pairs = zip(makers, partitions, strict=True)
            scores = np.concatenate([maker.among(own, start, min(start + step, rows)) for maker, own in pairs])
            products += scores @ scores.T
        return products

    if not samples[0].streamed:
        return of_partition([sample.partition() for sample in samples])
    source, openers = samples[0].source, [_opener(scores) for scores in models]

    def work(tables: Partitions) -> np.ndarray:
        each = (of_partition([opener(position, table) for opener in openers]) for position, table in tables)
        return sum(each, np.zeros((count, count)))

    return source.reduce(work, add, combine(*(opener.needs for opener in openers)), samples[0].threads)


def _opener(scores: Scores) -> PartitionOpener:
    sample = scores.sample
    needs = sample.needs([*scores.swept.variables, *sample.rules.weight_variables])
    return PartitionOpener(sample.rules, sample.scans, needs, sample.source.guarded, LEAVE_UNCHANGED, held={})
