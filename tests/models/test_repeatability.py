"""The same input gives the same bits; threads, block sizes and row order move only the last digits."""

from concurrent.futures import ThreadPoolExecutor

import designs
import numpy as np
import pytest
from checks import assert_close, assert_same_fit


@pytest.fixture(params=[0, 1, 2, 3, 4, *designs.GRAPHS])
def design(request):
    if request.param in designs.GRAPHS:
        return designs.draw(1, shape=request.param, rows=12_000, effects=3)
    return designs.draw(request.param)


def bits(fit):
    return [np.asarray(values).tobytes() for values in (fit.coef(), fit.vcov(), fit.resid())]


@pytest.mark.parametrize("threads", [1, 3])
def test_bit_for_bit(design, threads, split_finely):
    split_finely(16_384)
    first, *others = (bits(design.fit(cluster="cl", threads=threads)) for _ in range(3))
    assert others == [first, first]


@pytest.mark.parametrize(("threads", "block_bytes"), [(1, 4096), (2, 1 << 20), (5, 10_000)])
def test_threads_and_block_sizes(design, threads, block_bytes, split_finely):
    options = [{"vcov": "iid"}, {"vcov": "hc1"}, {"cluster": "cl2"}]
    expected = [design.fit(threads=1, **choice) for choice in options]
    resid = expected[0].resid()
    split_finely(block_bytes)
    for choice, other in zip(options, expected, strict=True):
        assert_same_fit(fit := design.fit(threads=threads, **choice), other)
    assert_close(fit.resid(), resid, 1e-10)


def test_row_order(design):
    assert_same_fit(design.fit(design.frame.sort_values("t"), cluster="cl"), design.fit(cluster="cl"))


def test_callers_on_several_threads(split_finely):
    split_finely()
    several = [designs.draw(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda design: bits(design.fit(threads=2)), several))
    assert together == [bits(design.fit(threads=2)) for design in several]
