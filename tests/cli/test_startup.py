"""What a command does to its own process to start and end sooner changes no result."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fwl
from fwl.data.needs import as_ids
from fwl.data.read import ahead, read_columns
from fwl.data.write import write_beside

COLUMNS = {"y": [1.0, 4, 3, 10, 2], "x": [0.0, 1, 2, 3, 5], "z z": [1.0, 0, 0, 1, 1]}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "_coming", {})
    pq.write_table(pa.table(COLUMNS), tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


def run(*words):
    return subprocess.run([sys.executable, "-m", "fwl", *words], capture_output=True, text=True)


def test_the_program_prints_its_whole_answer_and_keeps_its_status(path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = run("regress", path, "y ~ x", "--format", "json")
    estimates = [row["estimate"] for row in json.loads(done.stdout)["coefficients"]]
    np.testing.assert_allclose(estimates, fwl.regress("y ~ x", COLUMNS).coef(), rtol=1e-12)
    path.write_bytes(path.read_bytes()[:-20])
    refused = run("regress", path, "y ~ x")
    assert (done.returncode, refused.returncode) == (0, 1)
    assert "cut short" in refused.stderr


@pytest.mark.parametrize("names", [["x", "y"], ["x"], ["z z", "y"]])
def test_columns_that_were_read_ahead_serve_any_request(path, names):
    ahead.read_ahead(path, "y ~ x + `z z`")
    assert ahead.columns_read_ahead(path, list(COLUMNS)).column_names == ["y", "x"]
    assert read_columns(path, as_ids(names)).to_pydict() == {name: COLUMNS[name] for name in names}


@pytest.mark.parametrize("text", ["y", "y x z"])
def test_columns_that_were_read_ahead_are_written_back_in_their_rows(path, text, monkeypatch):
    monkeypatch.setattr("fwl.data.sources.source.PARTITION_BYTES", 64)
    table = pa.table(COLUMNS).rename_columns(["y", "x", "z"])
    pq.write_table(table, path, row_group_size=3)
    ahead.read_ahead(path, text)
    write_beside(fwl.File(path), {"new": np.arange(5.0)}, path.with_stem("b"), force=False)
    assert pq.read_table(path.with_stem("b")).to_pydict() == table.to_pydict() | {"new": [0, 1, 2, 3, 4]}


def test_a_file_that_has_changed_since_is_read_again(path):
    ahead.read_ahead(path, "y ~ x")
    next(iter(ahead._coming.values())).result()
    pq.write_table(pa.table({"x": [7.0] * 5}), path)
    assert read_columns(path, as_ids(["x"])).to_pydict() == {"x": [7.0] * 5}


def test_preloaded_functions_are_those_of_scipy_which_still_loads():
    code = (
        "from fwl.cli.startup import preload_distributions; preload_distributions()\n"
        "from fwl.inference.distributions import preloaded; from scipy import special, stats\n"
        "print(preloaded['stdtr'](5, -2.0), preloaded['stdtrit'] is special.stdtrit, stats.t.sf(2.0, 5))"
    )
    ours, is_same, theirs = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert (float(ours), is_same) == (pytest.approx(float(theirs), rel=1e-14), "True")
