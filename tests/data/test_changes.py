"""Noticing changed data: by content, and by a file's stamp."""

import os

import numpy as np
import pyarrow as pa
import pytest

from fwl.data.changes import Stamp, fingerprint_codes, fingerprint_numbers, same_content
from fwl.data.needs import Role
from fwl.data.numbers import NumericView
from fwl.data.sources.opening import open_source
from fwl.errors import DataChanged


def arrow(*chunks):
    return pa.chunked_array(chunks)


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("rows", [(0, 1), (3, 2000), (3, 3 + 256), (5, 2999), (2998, 2999)])
def test_a_fingerprint_follows_values_and_order_but_not_storage(rows, gap):
    values = np.random.default_rng(0).normal(size=3000)
    values[7] = np.nan if gap else 0
    fingerprint, finite = fingerprint_numbers(NumericView(values))
    assert np.array_equal(finite, np.isfinite(values)) if gap else finite is None
    assert fingerprint_numbers(NumericView(arrow(values[:100], values[100:])))[0] == fingerprint
    values[list(rows)] = values[list(rows[::-1])]
    assert fingerprint_numbers(NumericView(values))[0] != fingerprint


def test_a_gap_that_moves_among_zeros_is_noticed():
    first, second = (fingerprint_numbers(NumericView(np.array(values)))[0] for values in ([0, np.nan], [np.nan, 0]))
    assert first != second


def test_codes_in_another_order_have_another_fingerprint():
    assert fingerprint_codes(np.array([0, 1], np.int32)) != fingerprint_codes(np.array([1, 0], np.int32))


@pytest.mark.parametrize(
    "before, now, same",
    [
        (np.array([1, np.nan]), np.array([1, np.nan]), True),
        (np.array([1.0, 2.0]), np.array([2.0, 1.0]), False),
        (np.array([1.0]), np.array([1]), False),
        (np.array([1.0]), arrow(["1"]), False),
        (np.array([1.0, np.nan]), arrow([1.0], [np.nan]), True),
        (arrow([1.0, np.nan]), arrow([1.0], [np.nan]), True),
        (arrow([1.0]), arrow([1.0 + 1e-15]), False),
        (arrow(["a", "b"]).dictionary_encode(), arrow(["a", "b"]), True),
        (arrow(["a", "b"]).dictionary_encode(), arrow(["b", "a"]).dictionary_encode(), False),
    ],
)
def test_content_is_compared_exactly(before, now, same):
    assert same_content(before, now) == same


def test_only_noise_is_allowed_for():
    assert same_content(arrow([1.0, 0.0]), arrow([1.0 + 1e-15, 1e-16]), up_to_noise=True)
    assert not same_content(arrow([1.0, 0.0]), arrow([1.0 + 1e-10, 0.0]), up_to_noise=True)


def test_a_stamp_notices_the_time_the_size_and_removal(save):
    stamp = Stamp.of(path := save("a"))
    stamp.check(path, "It")
    for content, written in (("b", stamp.written_ns + 10**10), ("ab", stamp.written_ns)):
        os.utime(save(content), ns=(written, written))
        with pytest.raises(DataChanged, match="It has changed"):
            stamp.check(path, "It")
    path.unlink()
    with pytest.raises(DataChanged, match="It has gone"):
        stamp.check(path, "It")


def test_a_loaded_file_gives_further_columns_only_if_it_is_unchanged(save):
    source = open_source(save("y,g,h\n1,a,c\n2,b,d\n"), {"y": Role.NUMBER})
    assert source.table({"g": Role.ID}).column("g").to_pylist() == ["a", "b"]
    save("y,g,h\n2,a,c\n1,b,d\n")
    with pytest.raises(DataChanged, match="has changed since it was first read"):
        source.table({"h": Role.ID})
