"""Fixtures for every test folder."""

import numpy as np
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
        monkeypatch.setattr("fwl.sample.sample.BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("fwl.threads.MIN_WORK", 1)

    return split


@pytest.fixture
def frame():
    """A small panel whose clusters span partitions however it is cut."""
    rng, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(0, 40, rows), "h": rng.integers(0, 7, rows)})
    frame["y"] = frame.x + np.sin(frame.g) + rng.normal(size=rows)
    frame["name"], frame["row"] = [f"n{i}" for i in rng.integers(0, 25, rows)], np.arange(rows)
    return frame


@pytest.fixture
def general_path(monkeypatch):
    """Call it to turn off both shortcuts: the grouped sums, and small effects as dummy columns."""

    def switch():
        monkeypatch.setattr("fwl.projection.grouped.engine.USE_SUMS", False)
        monkeypatch.setattr("fwl.projection.grouped.design._MOST_DUMMIES", 0)

    return switch


@pytest.fixture(params=["fast", "general"])
def either_way(request, general_path):
    """Run a test as users would, and again without the shortcuts."""
    if request.param == "general":
        general_path()


@pytest.fixture
def small_blocks(monkeypatch, split_finely):
    """Call it to make small groups count as large ones, whose sums are merged over many blocks and threads."""

    def shrink(values=2000):
        split_finely()
        monkeypatch.setattr("fwl.projection.grouped.sums.BLOCK_VALUES", values)
        monkeypatch.setattr("fwl.projection.grouped.results._MOST_VALUES", 250)

    return shrink
