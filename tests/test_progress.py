"""Long work shows progress, quick work shows none, and Ctrl-C stops either."""

import _thread
import signal
import threading
import time

import pytest
import sources

import fwl
from fwl import progress
from fwl.data.needs import Role
from fwl.data.sources.opening import open_source


@pytest.mark.parametrize("kind", ["folder", "duckdb", "dask"])
def test_only_long_work_that_is_watched_is_shown(kind, frame, tmp_path, monkeypatch, capsys):
    data = sources.build(kind, frame, tmp_path, monkeypatch)

    def shown(data, delay, setting):
        monkeypatch.setattr(progress, "DELAY", delay)
        monkeypatch.setenv("FWL_PROGRESS", setting)
        fwl.regress("y ~ x | g", data)
        printed = capsys.readouterr()
        assert not printed.out
        return printed.err

    assert "Pass 2 over" in shown(data, 0, "1")
    assert not shown(data, 3600, "1")
    assert not shown(data, 0, "0")
    assert not shown(data, 0, "")  # standard error is no terminal here
    assert not shown(frame, 0, "1")


def test_work_in_memory_is_shown_on_request_and_nested_work_is_not(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("FWL_PROGRESS", "1")
    with progress.everywhere(), progress.track("[b]outer", 2) as advance, progress.track("inner", 2) as inner:
        advance(1)
        inner(1)
    printed = capsys.readouterr().err
    assert "[b]outer" in printed and "inner" not in printed


@pytest.fixture
def hears_ctrl_c():
    """A shell starts background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("kind", ["folder", "polars", "dask"])
def test_ctrl_c_stops_every_thread_within_a_partition(kind, frame, tmp_path, monkeypatch):
    needs, seen, first = {"x": Role.NUMBER}, [], threading.Lock()
    source = open_source(sources.build(kind, frame, tmp_path, monkeypatch, [5] * 120), needs)

    def slow(position, table):
        seen.append(position)
        if len(seen) >= 4 and first.acquire(blocking=False):
            _thread.interrupt_main()
        time.sleep(0.02)

    with pytest.raises(KeyboardInterrupt):
        source.map(slow, needs, 2)
    time.sleep(0.1)
    assert len(seen) < 30
    assert sum(source.map(lambda _, table: table.size, needs, 2)) == len(frame)
