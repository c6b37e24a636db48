"""`-o` on streamed input: the input and the new columns, batch by batch, whole or not at all."""

import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sources
from checks import assert_close

import fwl
from fwl.cli import main
from fwl.data.write import write_beside

FORMULA = "y ~ x | g + name"


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["regress", *map(str, arguments)])
    return ended.value.code


@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz", "out.arrow"])
@pytest.mark.parametrize("kind", ["parquet", "hive"])
def test_the_input_comes_back_with_residuals(kind, name, frame, tmp_path, monkeypatch):
    frame.loc[5, "x"] = None
    assert not run(sources.build(kind, frame, tmp_path, monkeypatch), FORMULA, "-o", tmp_path / name)
    read = {"out.parquet": pd.read_parquet, "out.csv.gz": pd.read_csv, "out.arrow": pd.read_feather}[name]
    written, expected = read(tmp_path / name), fwl.regress(FORMULA, frame)
    assert list(written) == [*frame, *["piece"] * (kind == "hive"), "fitted", "resid"]
    pd.testing.assert_frame_equal(written[list(frame)], frame, rtol=1e-12, atol=0)
    assert_close(written[["fitted", "resid"]], np.column_stack([expected.fitted(), expected.resid()]), 1e-10)


def test_other_columns_keep_their_types_and_pandas_its_index(frame, tmp_path, monkeypatch):
    sources.force_streaming(monkeypatch, 70)
    frame = frame.assign(kind=frame.name.astype("category"), nested=[[i, None] for i in range(600)])
    frame.index = pd.date_range("2020-01-01", periods=600, tz="UTC", name="when")
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=250)
    assert not run(tmp_path / "in.parquet", FORMULA, "-o", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet").drop(columns=["fitted", "resid"])
    pd.testing.assert_frame_equal(written, pd.read_parquet(tmp_path / "in.parquet"), check_exact=True)


def test_a_column_that_only_some_files_have(frame, tmp_path):
    (folder := tmp_path / "in").mkdir()
    frame[:300].to_parquet(folder / "1.parquet")
    frame[300:].assign(note="late").to_parquet(folder / "2.parquet")
    assert not run(folder, FORMULA, "--stream", "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["note"].to_pylist() == [None] * 300 + ["late"] * 300


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_names_are_merged_across_files_but_never_within_one(name, frame, tmp_path):
    (folder := tmp_path / "in").mkdir()
    extras = [{"a": 1, "A": 2}, {"a": 1, "A": 2, "note": 3}, {"a": 1, "A": 2, "NOTE": 4}]
    for number, extra in enumerate(extras):
        getattr(frame.assign(**extra), f"to_{name}")(folder / f"{number}.{name}", index=False)
    assert not run(folder, FORMULA, "-o", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert list(written) == [*frame, "a", "A", "note", "fitted", "resid"]
    assert written[["a", "A", "note"]][::600].fillna(0).to_numpy().tolist() == [[1, 2, 0], [1, 2, 3], [1, 2, 4]]


def test_a_column_that_only_a_later_file_has_in_two_spellings(frame, tmp_path):
    (folder := tmp_path / "in").mkdir()
    frame.assign(a=1).to_parquet(folder / "1.parquet")
    frame.assign(a=1, A=2).to_parquet(folder / "2.parquet")
    assert not run(folder, FORMULA, "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["A"].to_pylist() == [None] * 600 + [2] * 600


def test_only_a_few_batches_are_held(tmp_path, monkeypatch):
    sources.force_streaming(monkeypatch, 10_000)
    rows, held = 1_000_000, []
    pq.write_table(pa.table({"a": np.arange(rows)}), tmp_path / "in.parquet", 10_000, use_dictionary=False)

    def batches():
        for start in range(0, rows, 8_000):
            held.append(pa.total_allocated_bytes())
            yield {"b": np.arange(start, start + 8_000.0)}

    write_beside(fwl.File(tmp_path / "in.parquet"), batches(), str(tmp_path / "out.arrow"), force=False)
    assert max(held) - held[0] < 3_000_000  # the input takes 8 MB
    written = pd.read_feather(tmp_path / "out.arrow")
    assert len(written) == rows and (written.a == written.b).all()


@pytest.mark.parametrize("rows", [599, 601])
def test_batches_that_do_not_match_leave_nothing(rows, frame, tmp_path, monkeypatch):
    file = fwl.File(sources.build("folder", frame, tmp_path, monkeypatch))
    with pytest.raises(fwl.FwlError, match="changed while it was being read"):
        write_beside(file, iter([{"b": np.zeros(rows)}]), str(tmp_path / "out.parquet"), force=False)
    assert [path.name for path in tmp_path.iterdir()] == ["folder-0"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interruption_between_batches_leaves_nothing(sent, status, frame, tmp_path, monkeypatch):
    folder, out = sources.build("folder", frame, tmp_path, monkeypatch), tmp_path / "out.parquet"
    script = f"""
import os, signal, sys
from pyarrow.parquet import ParquetWriter
from fwl.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
write = ParquetWriter.write_table
ParquetWriter.write_table = lambda *given: (write(*given), os.kill(os.getpid(), {getattr(signal, sent).value}))
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", script, "regress", folder, "y ~ x", "--stream", "-o", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (status, "")
    assert not out.exists()


def test_options_that_do_not_apply_are_refused(frame, tmp_path, capsys):
    frame.to_parquet(tmp_path / "in.parquet")
    assert run(tmp_path / "in.parquet", FORMULA, "--stream", "--vcov", "hc3") == 1
    assert "--load" in capsys.readouterr().err
    assert run(tmp_path / "in.parquet", FORMULA, "--stream", "--leverage", "-o", tmp_path / "out.csv") == 1
    assert run(tmp_path / "in.parquet", FORMULA, "--load", "--scheduler", "unused") == 1
    assert "cannot be loaded too" in capsys.readouterr().err
