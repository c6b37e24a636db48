"""The critical values of simultaneous bands."""

import numpy as np
import pytest
from scipy import integrate, stats

from fwl.inference.bands import simultaneous_critical


def equicorrelated(size, correlation):
    scales = np.geomspace(1e-6, 1e6, size)
    return (correlation + (1 - correlation) * np.eye(size)) * scales * scales[:, None]


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.95])
def test_coverage_by_integration(correlation):
    critical = simultaneous_critical(0.9, np.full(8, np.inf), equicorrelated(8, correlation))[0]

    def inside(common):
        low, high = stats.norm.cdf([-critical, critical], np.sqrt(correlation) * common, np.sqrt(1 - correlation))
        return (high - low) ** 8 * stats.norm.pdf(common)

    assert integrate.quad(inside, -8, 8)[0] == pytest.approx(0.9, abs=0.004)


def test_each_estimate_keeps_its_degrees_of_freedom():
    df, matrix = np.array([2.5, 10, np.inf, np.nan]), equicorrelated(4, 0.5)
    critical = simultaneous_critical(0.95, df, matrix)
    assert np.ptp(stats.t.cdf(critical[:3], df[:3])) < 1e-9 and np.isnan(critical[3])
    assert np.array_equal(critical[:3], simultaneous_critical(0.95, df[:3], matrix[:3, :3]))
    assert critical[0] != simultaneous_critical(0.95, df, matrix, seed=1)[0]


def test_copies_of_one_estimate_need_only_its_interval():
    assert simultaneous_critical(0.95, np.full(5, 9.0), np.ones((5, 5))) == pytest.approx(
        stats.t.ppf(0.975, 9), abs=0.02
    )


@pytest.mark.parametrize("matrix", [None, equicorrelated(3, -0.9)])
def test_without_a_valid_covariance_the_level_is_sidaks(matrix):
    expected = stats.t.ppf((1 + 0.95 ** (1 / 3)) / 2, 20)
    assert simultaneous_critical(0.95, np.full(3, 20.0), matrix) == pytest.approx(expected)


def test_coverage_of_t_statistics_on_few_observations():
    random, size, count = np.random.default_rng(0), 6, 10
    draws = random.normal(size=(20_000, count, size)).cumsum(axis=2)
    statistics = draws.mean(axis=1) / draws.std(axis=1, ddof=1) * np.sqrt(count)
    matrix = np.minimum.outer(np.arange(1.0, size + 1), np.arange(1.0, size + 1))
    critical = simultaneous_critical(0.95, np.full(size, count - 1.0), matrix)
    assert 0.935 < (np.abs(statistics) <= critical).all(axis=1).mean() < 0.965
