"""A real cluster of two worker processes on loopback."""

import gc
import json
import os
import socket
import time

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close, assert_same_fit
from distributed import Client, LocalCluster

import fwl
from fwl.cli import main
from fwl.data.sources import dask_frame, dask_tasks

FORMULA = "y ~ scale(x) + C(h) | g + name"


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def generated(number):
    """A partition that is made on the worker, so that the driver never has its rows."""
    rng, rows = np.random.default_rng(number), 20_000
    frame = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(0, 40, rows), "h": rng.integers(0, 7, rows)})
    return frame.assign(
        y=frame.x + rng.normal(size=rows), stock=np.arange(rows) % 500, date=np.arange(rows) // 500 + 40 * number
    )


@pytest.fixture
def by_value():
    """Workers cannot import a test module."""
    function = type(generated)(generated.__code__, {"np": np, "pd": pd}, "generated")
    function.__module__ = "__main__"
    return function


def test_the_client_is_the_one_that_dask_would_use(client):
    assert dask_tasks._current_client() is client
    with dask.config.set(scheduler="threads"):
        assert dask_tasks._current_client() is None


def test_a_frame_runs_on_the_users_client(client, frame, tmp_path, monkeypatch):
    log = tmp_path / "processes"

    def noted(part):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return part

    data = sources.build("dask", frame, tmp_path, monkeypatch).map_partitions(noted, meta=frame[:0])
    fit, expected = (fwl.regress(FORMULA, one, cluster=["g", "h"]) for one in (data, frame))
    assert_same_fit(fit, expected)
    assert_close(fit.resid().compute(), expected.resid(), 1e-10)
    assert set(map(int, log.read_text().split())) == set(client.run(os.getpid).values())
    with pytest.raises(fwl.FwlError, match="'name' must be numeric"):
        fwl.regress("name ~ x", data)


@pytest.fixture
def traffic(monkeypatch):
    """The bytes of each job that is sent to the workers, and of each result that comes back."""
    sent, received = [], []
    tasks_of, reduce_tasks = dask_frame.tasks_of, dask_frame.reduce_tasks

    def sending(function, arguments):
        sent.append(len(cloudpickle.dumps(function)))
        return tasks_of(function, arguments)

    def receiving(*arguments):
        result = reduce_tasks(*arguments)
        received.append(len(cloudpickle.dumps(result)))
        return result

    monkeypatch.setattr(dask_frame, "tasks_of", sending)
    monkeypatch.setattr(dask_frame, "reduce_tasks", receiving)
    return sent, received


def test_rows_never_come_to_the_driver(client, traffic, by_value):
    fit = fwl.regress("y ~ x | g + h", dd.from_map(by_value, range(10), meta=generated(0)[:0]), cluster="g")
    assert fit.resid().mean().compute() == pytest.approx(0, abs=1e-12)
    # A single column of these rows takes 1.6 MB.
    assert fit.nobs == 200_000 and len(traffic[1]) >= 5 and sum(traffic[1]) < 60_000


def test_the_drivers_cells_never_go_to_the_workers(client, traffic, by_value):
    fit = fwl.regress("y ~ x | stock + date", dd.from_map(by_value, range(10), meta=generated(0)[:0]), cluster="date")
    fit.with_vcov(fwl.DriscollKraay("date"))
    fit.with_vcov("hc1")
    # Each row is a cell here, and the cells take 1.6 MB.
    assert fit.nobs == 200_000 and max(traffic[0]) < 100_000
    assert sorted(traffic[1])[-2] < 100_000


def test_ctrl_c_cancels_the_workers_tasks(client, frame, monkeypatch):
    def slow(part):
        time.sleep(0.1)
        return part

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("distributed.as_completed", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:  # its traceback keeps the futures alive, as a notebook would
        fwl.regress(FORMULA, dd.from_pandas(frame, 300).map_partitions(slow, meta=frame[:0]))
    client.submit(int, pure=False).result()
    states = client.run_on_scheduler(lambda dask_scheduler: [task.state for task in dask_scheduler.tasks.values()])
    assert caught and not {"waiting", "queued", "processing"} & set(states)


def test_the_command_line_sends_parquet_to_a_scheduler(cluster, frame, tmp_path, monkeypatch, capsys):
    folder, out = sources.build("hive", frame, tmp_path, monkeypatch), tmp_path / "out.parquet"
    monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", 10**9)
    monkeypatch.setattr("fwl.data.sources.parquet.ParquetSource.reduce", None)  # no pass may run here
    options = ["--cluster", "g", "--scheduler", cluster.scheduler_address, "--format", "json", "-o", str(out)]
    with pytest.raises(SystemExit) as exit:
        main(["regress", str(folder), FORMULA, *options])
    printed = capsys.readouterr()
    assert not exit.value.code, printed.err
    expected = fwl.regress(FORMULA, frame, cluster="g")
    assert_close([row["std_error"] for row in json.loads(printed.out)["coefficients"]], expected.se(), 1e-10)
    assert_close(pd.read_parquet(out).resid, expected.resid(), 1e-10)
    gc.collect()


def test_a_scheduler_that_does_not_answer(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("fwl.data.sources.remote.CONNECT_SECONDS", 0.3)
    frame.to_parquet(tmp_path / "a.parquet")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(fwl.FwlError, match="Cannot reach a Dask scheduler"):
            fwl.regress(FORMULA, fwl.File(tmp_path, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))


@pytest.mark.parametrize("reads", [6, 45])
def test_a_worker_lost_mid_fit(reads, client, frame, tmp_path):
    log, fatal, driver = tmp_path / "reads", tmp_path / "died", os.getpid()

    def dying(part):
        """The worker that makes a certain read dies, with all the results that it holds."""
        with open(log, "a") as file:
            file.write(".")
        if os.getpid() != driver and log.stat().st_size >= reads and not fatal.exists():
            fatal.write_text(str(os.getpid()))
            os._exit(1)
        return part

    before = set(client.run(os.getpid).values())
    fit = fwl.regress("y ~ x | g + name", dd.from_pandas(frame, 12).map_partitions(dying, meta=frame[:0]), cluster="h")
    assert int(fatal.read_text()) in before
    assert_same_fit(fit, fwl.regress("y ~ x | g + name", frame, cluster="h"))
