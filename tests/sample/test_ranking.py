"""Ranks and quantiles within groups, against scipy and numpy."""

import numpy as np
import pytest
from scipy.stats import rankdata

from fwl.sample.ranking import Distribution, GroupedRows, rank_within

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(-2, 3, n) * 1.0,
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.05),  # and minus zero
    "every size": lambda rng, n: rng.choice([-1, 1], n) * 10.0 ** rng.uniform(-320, 308, n),
    "last digits": lambda rng, n: rng.choice([1.0, 1e9], n) * (1 + rng.integers(0, 900, n) * 2.0**-52),
    "extremes": lambda rng, n: rng.choice([-1.7e308, 1.7e308, 5e-324, 0.0], n),
    "constant": lambda rng, n: np.full(n, 0.1),
}
SIZES = [0, 1, 2, 3, 8, 0, 70, 900, 20_000]


@pytest.mark.parametrize("draw", DRAWS)
def test_ranks_are_scipys(draw, split_finely):
    split_finely()
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(-1, len(SIZES)), [50, *SIZES]))
    values = DRAWS[draw](rng, len(groups))
    values[rng.integers(0, len(values), 600)] = rng.choice([np.nan, np.inf, -np.inf], 600)
    expected = np.full(len(values), np.nan)
    for group in range(len(SIZES)):
        own = (groups == group) & np.isfinite(values)
        expected[own] = (rankdata(values[own]) - 0.5) / own.sum()
    rows = GroupedRows(groups, len(SIZES))
    np.testing.assert_array_equal(rank_within(values, rows, threads=2), expected)
    np.testing.assert_array_equal(Distribution.of(values, rows).rank(values, rows), expected)


def test_frequencies_are_repeated_values():
    rng = np.random.default_rng(1)
    values, groups, counts = rng.normal(size=90).round(1), rng.integers(0, 3, 90), rng.integers(1, 5, 90)
    known = Distribution.of(values, GroupedRows(groups, 4), counts * 1.0)
    asked = np.array([-9, values[0], 0.03, 9])
    for group in range(3):
        repeated = np.repeat(values[groups == group], counts[groups == group])
        for share in (0, 0.01, 0.37, 1):
            assert known.quantile(share)[group] == pytest.approx(np.quantile(repeated, share), abs=1e-14)
        expected = [((repeated < value).mean() + (repeated <= value).mean()) / 2 for value in asked]
        np.testing.assert_allclose(known.rank(asked, GroupedRows(np.full(4, group), 4)), expected)
    assert np.isnan(known.quantile(0.5)[3])
