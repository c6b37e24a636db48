"""Columns of Python objects and masked arrays, whose type no order of the rows may change."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import permutations

import numpy as np
import pytest
from checks import assert_same_fit

import fwl
from fwl.data.raw import to_arrow, to_raw

DAY, NOON = date(2020, 1, 1), datetime(2020, 1, 2, 12)
TOKYO = timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    "values, expected",
    [
        ([True, 1.5], [1.0, 1.5]),
        ([True, 2, 1.5], [1.0, 2.0, 1.5]),
        ([np.True_, 2], [1, 2]),
        ([True, False], [True, False]),
        ([True, Decimal("1.5")], [Decimal(1), Decimal("1.5")]),
        ([Decimal("0.5"), 1.25], [0.5, 1.25]),
        ([np.float32(0.5), 0.1], [0.5, 0.1]),
        ([np.int8(1), 300], [1, 300]),
        ([10**30, 1], [str(10**30), "1"]),
        (["a", 1], ["a", "1"]),
        (["a", True, 1.5], ["a", "True", "1.5"]),
        ([DAY, 5], [str(DAY), "5"]),
        ([timedelta(1), 5], [str(timedelta(1)), "5"]),
        ([NOON, 5], [str(NOON), "5"]),
        ([DAY, NOON], [datetime(2020, 1, 1), NOON]),
        (
            [NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=TOKYO)],
            [NOON.replace(tzinfo=UTC), NOON.replace(hour=3, tzinfo=UTC)],
        ),
    ],
)
def test_a_mixture_has_one_type_in_any_order(values, expected):
    types = set()
    for order in permutations([*zip(values, expected, strict=True), (None, None)]):
        column = to_arrow(to_raw([value for value, _ in order], "v"))
        found = [None if value != value else value for value in column.to_pylist()]
        assert found == [value for _, value in order]
        types.add(column.type)
    assert len(types) == 1


def test_times_with_and_without_a_zone_are_refused():
    for order in permutations([NOON, NOON.replace(tzinfo=TOKYO)]):
        with pytest.raises(fwl.FwlError, match="'v' mixes times with and without a time zone"):
            to_raw(order, "v")


@pytest.mark.parametrize("name", ["y", "x", "g"])
def test_a_masked_value_is_missing(name):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=40), "x": rng.integers(0, 9, 40), "g": rng.choice(["a", "b", "c"], 40)}
    hidden = np.arange(40) % 7 == 0
    masked = data | {name: np.ma.array(data[name], mask=hidden)}
    kept = {column: values[~hidden] for column, values in data.items()}
    assert_same_fit(fwl.regress("y ~ x | g", masked), fwl.regress("y ~ x | g", kept))
