"""Whole numbers become codes by one of several routes, which must all group the rows alike."""

import numpy as np
import pytest

from fwl.data.ids import factorize

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


def assert_coded(values):
    ids = factorize(values)
    known = np.isfinite(values)
    (labels,) = ids.labels
    assert ids.codes.dtype == np.int32 and not np.shares_memory(ids.codes, values)
    assert ids.complete == known.all()
    assert (ids.codes[~known] == -1).all() and (ids.codes[known] >= 0).all()
    assert labels[ids.codes[known]].tolist() == values[known].tolist()
    compact = ids.at(np.flatnonzero(known)).compact()
    assert compact.size == len(set(values[known].tolist()))
    assert compact.labels[0][compact.codes].tolist() == values[known].tolist()


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("spread", [1, 200, 12_000, 10**6, 2**33])
def test_whole_numbers_of_any_type_and_range(kind, spread):
    rng = np.random.default_rng(spread)
    for low in (0, 7, -spread // 2, -(2**31), 2**31 - 1 - spread, 2**31 - 1, 2**32, 2**53):
        values = (low + rng.integers(0, spread + 1, 2000)).astype(kind)
        assert_coded(values[::2])


@pytest.mark.parametrize("odd", [0.5, -0.0, np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 1e30])
@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_one_odd_value_among_whole_floats(kind, odd):
    assert_coded(np.array([0, 1, 1, odd, 3, odd], kind))
