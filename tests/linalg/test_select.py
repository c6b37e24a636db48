"""The rank decision, on matrices whose dependent columns are planted."""

import numpy as np
import pytest
from checks import assert_close

from fwl.kernels.givens import add_rows
from fwl.linalg.regressions import regress_factors
from fwl.linalg.select import invert_independent, select, select_stack


def planted(seed, rows=30, columns=7):
    """A matrix in wild units, its noise, and each dependent column's parts."""
    rng = np.random.default_rng(seed)
    matrix, dependent = rng.normal(size=(rows, columns)), {}
    for column in range(2, columns):
        if rng.random() < 0.3:
            free = [earlier for earlier in range(column) if earlier not in dependent]
            dependent[column] = sorted(rng.choice(free, rng.integers(3), replace=False).tolist())
            matrix[:, column] = matrix[:, dependent[column]] @ rng.uniform(1, 2, len(dependent[column]))
    matrix *= 10.0 ** rng.integers(-9, 9, columns)
    return matrix, 1e-14 * np.linalg.norm(matrix, axis=0), dependent


@pytest.mark.parametrize("seed", range(20))
def test_planted_columns_are_found_with_their_parts(seed):
    matrix, noise, dependent = planted(seed)
    chosen = select(matrix, noise, range(7))
    assert chosen.dependent == dependent
    assert chosen.kept == [column for column in range(7) if column not in dependent]
    assert_close(chosen.q.T @ chosen.q, np.eye(len(chosen.kept)))
    assert_close(matrix[:, chosen.kept] @ chosen.inverse, chosen.q)
    assert not np.tril(chosen.inverse, -1).any()


def test_the_order_decides_which_column_goes():
    matrix = np.array([[1.0, 0, 1], [0, 1, 1]])
    assert select(matrix, np.full(3, 1e-14), [2, 1, 0]).dependent == {0: [2, 1]}
    assert select(matrix, np.full(3, 1e-14), []).kept == []


def test_the_noise_of_large_parts_counts_against_a_small_column():
    matrix = np.array([[1e6, 1e6, 0], [0, 1, 1], [0, 0, 1e-9]])
    assert select(matrix, np.array([1e-8, 1e-8, 1e-14]), range(3)).kept == [0, 1]
    assert select(matrix, np.full(3, 1e-14), range(3)).kept == [0, 1, 2]


def test_a_stack_and_the_shortcut_agree_with_single_matrices():
    matrices, noise, dependent = zip(*map(planted, range(40)), strict=True)
    matrices, noise = np.array(matrices), np.array(noise)
    found = select_stack(matrices, noise)
    assert [found.dependent(i) for i in range(40)] == list(dependent)
    independent, _ = invert_independent(np.linalg.qr(matrices, mode="r"), noise)
    assert independent.tolist() == [not columns for columns in dependent]
    assert 0 < independent.sum() < 40


def test_regressions_from_factors_match_least_squares():
    matrices, noise, dependent = zip(*map(planted, range(40)), strict=True)
    factors, groups = np.zeros((40, 6, 7)), np.repeat(np.arange(40, dtype=np.uint32), 30)
    add_rows(np.vstack(matrices), groups, factors, np.empty(7))
    fits = regress_factors(factors, np.array(noise), controls=5)
    for i, matrix in enumerate(matrices):
        skipped = {column: parts for column, parts in dependent[i].items() if column < 5}
        assert fits.dependent().get(i, {}) == skipped
        assert fits.ranks[i] == 5 - len(skipped)
        basis = np.linalg.qr(np.delete(matrix[:, :5], list(skipped), axis=1))[0]
        for later, values in enumerate(matrix[:, 5:].T):
            left, length = values - basis @ (basis.T @ values), np.linalg.norm(values)
            assert np.linalg.norm(values - matrix[:, :5] @ fits.slopes[i, :, later] - left) <= 1e-10 * length
            spanned = 5 + later in dependent[i] and 5 not in dependent[i][5 + later]
            assert fits.squares[i, later] == (
                0 if spanned else pytest.approx(left @ left, rel=1e-8, abs=1e-25 * length**2)
            )


@pytest.mark.parametrize(("count", "size"), [(3, 4), (200, 4), (5, 1), (2, 0)])
def test_inverses_of_few_and_of_many_triangles(count, size):
    triangles = np.triu(np.random.default_rng(size).normal(size=(count, size, size))) + 4 * np.eye(size)
    independent, inverses = invert_independent(triangles, np.zeros((count, size)))
    assert independent.all()
    np.testing.assert_allclose(inverses, np.linalg.inv(triangles), rtol=1e-10, atol=1e-14)
