"""Which rows of an Arrow column are not null."""

import numpy as np
import pyarrow as pa
import pytest

from fwl.data.raw import present


@pytest.mark.parametrize("start", [0, 3, 8, 13, 70])
def test_slices_and_chunks_keep_their_own_nulls(start):
    missing = np.random.default_rng(0).random(200) < 0.3
    whole = pa.array(np.arange(200.0), mask=missing)
    column = pa.chunked_array([whole[start:101], whole[:0], pa.array([1.0]), pa.nulls(2, pa.float64()), whole[101:]])
    np.testing.assert_array_equal(present(column), np.r_[~missing[start:101], True, False, False, ~missing[101:]])
