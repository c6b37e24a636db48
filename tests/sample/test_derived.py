"""A sample that is derived from another is the one that would have been built from the data."""

from dataclasses import dataclass

import numpy as np
import pytest

from fwl import FwlError
from fwl.columns.column import CONSTANT, Product
from fwl.columns.expansion import expand, numeric_column
from fwl.data.needs import Role
from fwl.data.sources.source import MemorySource, Source
from fwl.data.table import Table
from fwl.errors import DataChanged
from fwl.formula.spec import Absorbed, Term
from fwl.formula.variable import column
from fwl.sample.build import build_sample
from fwl.sample.cells import cells_of
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules
from fwl.sample.singletons import without_singletons

X, Y, G, W, NAME = map(column, ["x", "y", "g", "w", "name"])


@dataclass
class Sliced(Source):
    """A frame that is streamed in four partitions, one of them empty."""

    data: object

    def names(self, needs):
        return list(self.data)

    def reduce(self, work, merge, needs, threads):
        slices = [slice(0, 100), slice(100, 100), slice(100, 350), slice(350, None)]
        tables = [(i, Table(self.data.iloc[rows][list(needs)])) for i, rows in enumerate(slices)]
        return merge(work(iter(tables[:2])), work(iter(tables[2:])))

    batches = per_row = frame = None


@pytest.fixture
def data(frame):
    return frame.assign(w=1.0 + frame.row % 3, y=frame.y.mask(frame.row % 10 == 0))


@pytest.fixture(params=["memory", "streamed"])
def build(request):
    def build(data, **more):
        source = MemorySource(Table(data)) if request.param == "memory" else Sliced(data)
        rules = SampleRules(numbers=(Y, X), terms=(NAME,), effects=(Absorbed((G,)),), **more)
        return build_sample(source, rules, drop_singletons=False, threads=1)

    return build


def numbers(sample, variable):
    return np.concatenate(sample.map(lambda partition: partition.number(variable), [variable], Role.NUMBER))


def weights(sample):
    return np.concatenate(sample.map(lambda partition: partition.weights, []))


def test_where_has_its_own_rows_levels_and_counts(data, build):
    whole = build(data, weight=W, frequency=True)
    sample = whole.where(lambda partition: partition.number(X) > 1, [X], reason="low")
    expected = data.dropna().query("x > 1")
    np.testing.assert_array_equal(numbers(sample, Y), expected.y)
    assert (sample.size, sample.nobs) == (len(expected), expected.w.sum())
    assert sample.dropped_rows == {"missing or infinite": 60, "low": 540 - len(expected)}
    assert sorted(sample.levels([(G,)])[0].names()) == sorted(set(expected.g))
    assert whole.size == 540


def test_reasons_add_up_and_singletons_are_placed(data, build):
    sample = build(data)
    for _ in range(2):
        sample = sample.where(lambda partition: np.arange(partition.size) % 3 == 0, [], reason="thinned")
    assert sample.dropped_rows["thinned"] == 540 - sample.size
    left = data[data.y.isin(numbers(sample, Y))]
    alone = left[~left.g.duplicated(keep=False)]
    scans = without_singletons(sample).scans
    starts = np.cumsum([0, *(scan.rows for scan in scans)])
    found = [start + scan.singletons for start, scan in zip(starts, scans, strict=False) if scan.singletons is not None]
    assert np.concatenate(found).tolist() == alone.row.tolist()


def test_a_partition_at_hand_is_a_sample(data, build):
    whole = build(data)

    def high_groups(partition):
        sample = Sample.of_partition(partition, whole.rules, 1)
        assert sample.partition() is partition
        high = sample.where(lambda rows: rows.number(X) > 1, [X], reason="low")
        return high.levels([(G,)])[0].names() if high.size else []

    found = whole.map(high_groups, [X, G])
    assert set().union(*found) == set(data.dropna().query("x > 1").g)


def test_weights_can_be_swapped(data, build):
    plain = build(data)
    counted = plain.with_weights(W, frequency=True)
    expected = data.dropna()
    np.testing.assert_array_equal(weights(counted), expected.w)
    assert (counted.nobs, cells_of(counted).weights.sum(), counted.typical_weight) == (*[expected.w.sum()] * 2, 2)
    again = counted.with_weights(None)
    assert again.nobs == plain.nobs == 540
    assert again.map(lambda partition: partition.weights, [])[0] is None


def test_computed_weights_share_only_what_ignores_weights(data, build):
    plain = build(data)
    plain.remember("free", lambda: 1, any_weights=True)
    plain.remember("bound", lambda: 1)
    squared = plain.with_weights(Product("squared", numbers=((X, ""), (X, ""))))
    np.testing.assert_array_equal(weights(squared), data.dropna().x ** 2)
    assert squared.levels([(NAME,)])[0] is plain.levels([(NAME,)])[0]
    assert (squared.remember("free", lambda: 2, any_weights=True), squared.remember("bound", lambda: 2)) == (1, 2)


@pytest.mark.parametrize("bad", [0.0, -1.0, np.nan, np.inf])
@pytest.mark.parametrize("weight", [W, Product("w", numbers=((W, ""),))])
def test_new_weights_cannot_drop_a_row(data, build, weight, bad):
    sample = build(data.assign(w=data.w.mask(data.row == 11, bad)))
    with pytest.raises(FwlError, match=r"positive and finite, but 'w' is .* at position 11"):
        weights(sample.with_weights(weight))


def test_watched_numbers_may_not_change(data):
    sample = build_sample(Sliced(data), SampleRules(numbers=(Y,)), drop_singletons=False, threads=1)
    rows, watching = sample.fold_and_watch(lambda run: sum(p.size for p in run), int.__add__, [X], watched=[X])
    assert rows == len(numbers(watching, X)) == 540
    data.loc[401, "x"] = 9.0
    assert 9.0 in numbers(sample, X)
    with pytest.raises(DataChanged, match="'x' has changed"):
        numbers(watching, X)


def test_a_column_at_some_rows_agrees_with_its_window(data, build):
    sample = build(data)
    expanded = expand([Term((NAME,)), Term((NAME, X))], sample, True)
    columns = [CONSTANT, numeric_column(X, sample), *(one for columns in expanded.values() for one in columns)]

    def compare(partition):
        rows = np.arange(0, partition.size, 7)
        for one in columns if partition.size else ():
            whole = one.window(partition, 0, partition.values.table.size)
            np.testing.assert_array_equal(one.at(partition, rows), whole[partition.rows[rows]])

    sample.map(compare, [X, NAME])


def test_other_effects_get_cells_of_their_own(data, build):
    sample = build(data, keys=((column("h"),),))
    sample.remember("of the effects", lambda: 1, any_weights=True)
    other = sample.with_effects([Absorbed((column("h"),))])
    assert [effect.size for effect in cells_of(other).effects.values()] == [7]
    assert other.remember("of the effects", lambda: 2, any_weights=True) == 2


def test_new_frequencies_must_be_whole(data, build):
    sample = build(data.assign(w=data.w.mask(data.row == 11, 1.5)))
    with pytest.raises(FwlError, match=r"whole numbers, but 'w' is 1.5 at position 11"):
        sample.with_weights(W, frequency=True)


def test_a_pass_notices_partitions_that_have_gone(data):
    source = Sliced(data)
    sample = build_sample(source, SampleRules(numbers=(Y,)), drop_singletons=False, threads=1)
    source.reduce = lambda work, merge, needs, threads: work(iter([(0, Table(data.iloc[:100]))]))
    with pytest.raises(DataChanged, match="fewer rows"):
        numbers(sample, Y)
