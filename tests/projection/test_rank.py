"""The rank of three or more effects, against that of the written-out dummies."""

from types import SimpleNamespace

import numpy as np
import pytest

from fwl.projection import rank
from fwl.projection.rank import Rank, intercept_rank


def effects_of(ids):
    codes = [np.unique(column, return_inverse=True)[1].astype(np.uint32) for column in ids]
    return [SimpleNamespace(codes=column, size=int(column.max()) + 1) for column in codes]


def written_out(effects):
    dummies = np.hstack([np.eye(effect.size)[effect.codes] for effect in effects])
    return int(np.linalg.matrix_rank(dummies.T @ dummies, hermitian=True))


def gravity(rng, countries=7, years=6, products=1, kept=None):
    present = rng.random((products, countries, countries, years)) < (kept or rng.uniform(0.2, 1))
    product, origin, dest, year = np.nonzero(present)
    origin, dest = origin + product * countries, dest + product * countries
    return [origin * countries * products + dest, origin * years + year, dest * years + year]


def by_product(rng):
    return gravity(rng, countries=4, years=4, products=4)


def matched_at_random(rng):
    rows = rng.integers(20, 250)
    return [rng.integers(rng.integers(2, 70), size=rows) for _ in range(rng.integers(3, 6))]


def age_period_cohort(rng):
    person, year = np.nonzero(rng.random((80, 12)) < rng.uniform(0.1, 0.9))
    return [person, year, year - rng.integers(20, size=80)[person]]


def rare_moves(rng):
    worker, year = np.nonzero(rng.random((100, 8)) < 0.7)
    firm = rng.integers(30, size=100)[worker] + (rng.random(len(worker)) < 0.03)
    return [worker, firm, year + 8 * (firm % 3)]


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("design", [gravity, by_product, matched_at_random, age_period_cohort, rare_moves])
def test_rank_is_that_of_the_dummies(design, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(rank, "_FEW_CELLS", 0)
        monkeypatch.setattr(rank, "_CELLS_PER_LEVEL", 1)
        monkeypatch.setattr("fwl.projection.peeling._NEW_EQUATIONS", 2)
        monkeypatch.setattr("fwl.projection.peeling._MOST_VALUES", 400)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        ids = np.array(design(rng))
        effects = effects_of(rng.permutation(ids, axis=1) if seed % 2 else ids)
        assert intercept_rank(effects) == Rank(written_out(effects)), seed


@pytest.mark.parametrize(("countries", "years", "products"), [(100, 30, 1), (12, 10, 300)])
def test_large_gravity_designs_are_exact(countries, years, products):
    effects = effects_of(gravity(np.random.default_rng(0), countries, years, products, kept=0.8))
    redundant = products * (2 * countries + years - 1)
    assert intercept_rank(effects) == Rank(sum(effect.size for effect in effects) - redundant)


def test_past_the_limits_the_rank_is_a_bound(monkeypatch):
    rng = np.random.default_rng(0)
    effects = effects_of([rng.permutation(600) // 3 for _ in range(3)])
    expected = written_out(effects)
    monkeypatch.setattr(rank, "QUICK_DENSE_RANK", 0)
    assert intercept_rank(effects) == Rank(expected)
    monkeypatch.setattr(rank, "MOST_DENSE_RANK", 0)
    bound = intercept_rank(effects)
    assert not bound.exact
    assert bound.value >= expected
