"""Fixtures for every test folder."""

import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("checks")


@pytest.fixture(scope="session", autouse=True)
def _single_threaded_blas():
    """The oracle's matrices are small, and a BLAS thread pool only slows them down."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture
def four_rows():
    """The example that can be worked by hand: the slope of x is 2, with a standard error of 1."""
    return pd.DataFrame({"x": [0, 1, 2, 3], "z": [0, 1, 0, 1], "y": [1, 4, 3, 10]})


@pytest.fixture
def split_finely(monkeypatch):
    """Call it to make small data go through many blocks and be shared among threads, as large data does."""

    def split(block_bytes=2048):
        monkeypatch.setattr("fwl.model.sample.BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("fwl.threads.MIN_WORK", 1)

    return split
