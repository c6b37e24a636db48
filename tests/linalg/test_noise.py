"""The noise rule, on a constant, a control and a term."""

import numpy as np
import pytest

from fwl.linalg.noise import Precision, add_rounding, double_noise, is_constant, largest_noise
from fwl.linalg.select import select

CONTROL, OTHER = np.random.default_rng(0).normal(size=(2, 500))


def rounded(values):
    return values.astype("f4").astype("f8")


def judge(control, term, single, face_value=(True, True, False), source=(0, 1, 2)):
    """The columns that are kept, and each one's noise as a share of its size."""
    matrix = np.column_stack([np.ones(500), control, term])
    centred = matrix - [0, control[0], term[0]]
    sizes, spreads = (np.linalg.norm(values, axis=0)[None] for values in (matrix, centred))
    r = np.linalg.qr(centred, mode="r")
    (noise,) = add_rounding(
        double_noise(sizes, spreads, swept=False),
        r[None],
        np.zeros((1, 3)),
        regressors=3,
        sizes=sizes,
        spreads=spreads,
        precision=Precision(np.array([False, *single]), np.array(face_value), np.array(source)),
        from_effects=np.zeros((1, 3)),
    )
    return select(r, noise, range(3)).kept, noise / sizes[0]


def test_rounding_counts_only_for_values_that_were_rounded():
    control = 1000 + CONTROL
    assert judge(control, rounded(control), single=[False, False])[0] == [0, 1, 2]
    kept, shares = judge(control, rounded(control), single=[False, True])
    assert kept == [0, 1]
    assert (shares <= largest_noise(np.array([False, False, True]))).all()


def test_a_term_inherits_the_rounding_of_a_control():
    assert judge(rounded(1000 + CONTROL), CONTROL, single=[True, False])[0] == [0, 1]
    assert judge(rounded(1000 + CONTROL), CONTROL + 1e-3 * OTHER, single=[True, False])[0] == [0, 1, 2]


def test_a_control_is_taken_at_face_value():
    control = 1000 + CONTROL
    assert judge(control, rounded(control), single=[False, True], face_value=[True] * 3)[0] == [0, 1, 2]


def test_a_square_shares_the_errors_of_its_root():
    root = rounded(1000 + CONTROL / 10)
    assert judge(root, root**2, single=[True, True], source=[0, 1, 1])[0] == [0, 1, 2]
    assert judge(root, rounded(root**2), single=[True, True])[0] == [0, 1]


@pytest.mark.parametrize(("spread", "constant"), [(0, True), (1e-6, True), (1e-3, False)])
def test_a_constant(spread, constant):
    assert is_constant(np.array(1e9), np.array(spread)) == constant
