"""Each kind of column gives the values that its name promises."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from fwl.columns.column import Column, Indicator
from fwl.columns.expansion import expand
from fwl.data.sources.source import MemorySource
from fwl.data.table import Table
from fwl.formula.parse import parse_controls
from fwl.sample.build import build_sample
from fwl.sample.scan import SampleRules


@pytest.fixture
def data(frame):
    return frame.assign(k=frame.row % 3, x=frame.x.mask(frame.row % 9 == 0))


def expanded(text, data):
    terms, _ = parse_controls(f"x + {text}")
    rules = SampleRules(terms=tuple(variable for term in terms for variable in term.variables))
    sample = build_sample(MemorySource(Table(data)), rules, drop_singletons=False, threads=1)
    return sample.partition(), expand(terms, sample, True)[terms[-1]]


def values(column, partition):
    return column.window(partition, 0, partition.values.table.size)[partition.rows]


def test_a_category_is_an_index_and_a_value(data):
    partition, columns = expanded("C(h):C(k):y", data)
    used = data.dropna()
    assert len(columns) == 21 and len({column.family for column in columns}) == 1
    index = columns[0].index(partition, 0, len(data))[partition.rows]
    np.testing.assert_array_equal(columns[0].value(partition, 0, len(data)), data.y)
    for position, column in enumerate(columns):
        k, h = divmod(position, 7)
        assert column.name == f"C(h)[{h}]:C(k)[{k}]:y"
        np.testing.assert_array_equal(np.isin(index, column.places), (used.h == h) & (used.k == k))
        np.testing.assert_array_equal(values(column, partition), used.y * (used.h == h) * (used.k == k))


@pytest.mark.parametrize("binned", [[], [4], [0, 5, 6]])
def test_an_indicator_may_bin_levels(data, binned):
    partition, (column, *_) = expanded("C(h)", data)
    ((levels, _),) = column.lookups
    column = replace(column, lookups=((levels, np.isin(levels.names(), binned).astype(float)),))
    assert (column.places, column.value(partition, 0, 1)) == (binned, None)
    np.testing.assert_array_equal(values(column, partition), data.dropna().h.isin(binned))


def test_other_contrasts_are_no_indicators(data):
    _, columns = expanded("C(h, Sum)", data)
    assert len(columns) == 6 and not any(isinstance(column, Indicator) for column in columns)


def test_a_kind_needs_only_a_name_its_variables_and_a_window(data):
    @dataclass(frozen=True)
    class Position(Column):
        name: str

        @property
        def variables(self):
            return []

        def window(self, partition, start, stop):
            return np.arange(start, stop, dtype=float)

    partition, _ = expanded("y", data)
    column, rows = Position("position"), np.array([3, 50, 51, 400])
    np.testing.assert_array_equal(column.at(partition, rows), data.dropna().row.iloc[rows])
    assert (column.direct(partition), column.centre, column.lookups) == (None, 0.0, ())


def names(first, *later, data):
    lists = [parse_controls(text)[0] for text in (first, *later)]
    rules = SampleRules(terms=tuple(variable for terms in lists for term in terms for variable in term.variables))
    sample = build_sample(MemorySource(Table(data)), rules, drop_singletons=False, threads=1)
    return [[column.name for column in columns] for columns in expand(lists[0], sample, True, *lists[1:]).values()]


def test_later_terms_are_not_coded_given_each_other(data):
    assert names("y", "x", "C(k):x", data=data)[-1] == ["C(k)[0]:x", "C(k)[1]:x", "C(k)[2]:x"]


def test_a_column_named_like_the_constant_keeps_its_quotes(data):
    assert names("Intercept", data=data.assign(Intercept=data.y)) == [["`Intercept`"]]
