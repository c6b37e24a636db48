"""Parquet as it is found on disk: small or large, in folders, with drifting types, and changing under us."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sources
from checks import assert_close, assert_same_fit

import fwl
from fwl.data.needs import Role
from fwl.data.sources.opening import open_source
from fwl.data.sources.stored import StoredSource

FORMULA = "y ~ x | g + name"


def is_streamed(fit):
    return fit._regression.design.sample.streamed


def test_small_files_are_loaded_and_either_way_can_be_forced(frame, tmp_path, monkeypatch):
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert_same_fit(fwl.regress(FORMULA, path, vcov="hc3"), fwl.regress(FORMULA, frame, vcov="hc3"))
    assert is_streamed(fwl.regress(FORMULA, fwl.File(path, stream=True)))
    monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", 8 * 3 * len(frame))
    assert not is_streamed(fwl.regress("y ~ x | g", path))
    assert is_streamed(fwl.regress(FORMULA, path))
    assert not is_streamed(fwl.regress(FORMULA, fwl.File(path, stream=False)))
    frame.to_csv(tmp_path / "a.csv")
    with pytest.raises(fwl.FwlError, match="Only Parquet"):
        fwl.regress(FORMULA, fwl.File(tmp_path / "a.csv", stream=True))


@pytest.mark.parametrize("group", [7, 130, 600])
def test_row_groups_are_joined_and_cut_to_size(group, frame, tmp_path, monkeypatch):
    sources.force_streaming(monkeypatch, 31)
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=group)
    sizes = open_source(path, {"x": Role.NUMBER}).map(lambda _, table: table.size, {"x": Role.NUMBER}, 2)
    assert sum(sizes) == 600 and max(sizes) <= 31 and len(sizes) <= 25
    fit, expected = (fwl.regress(FORMULA, data, cluster="name") for data in (path, frame))
    assert_same_fit(fit, expected)
    assert_close(fit.resid(), expected.resid(), 1e-10)


@pytest.mark.parametrize("small", [0, 10**6])
def test_text_ids_that_outgrow_the_dictionary_page(small, frame, tmp_path, monkeypatch):
    sources.force_streaming(monkeypatch, 100)
    monkeypatch.setattr("fwl.data.sources.parquet_file._SMALL_DICTIONARY", small)
    frame[:200].to_parquet(tmp_path / "a.parquet", dictionary_pagesize_limit=40, write_batch_size=8)
    frame[200:].to_parquet(tmp_path / "b.parquet")
    assert_same_fit(fwl.regress(FORMULA, tmp_path, cluster="name"), fwl.regress(FORMULA, frame, cluster="name"))


@pytest.mark.parametrize("formula", ["y ~ x | h + name", "y ~ x + h + name"])
def test_hive_folders_give_columns(formula, frame, tmp_path):
    frame = frame.assign(name=frame.name.where(frame.g > 2).str[:2])
    frame.to_parquet(tmp_path / "hive", partition_cols=["h", "name"])
    fit = fwl.regress(formula, fwl.File(tmp_path / "hive", stream=True), cluster="h")
    assert_same_fit(fit, fwl.regress(formula, frame, cluster="h"))
    assert_close(fit.resid(), fwl.regress(formula, tmp_path / "hive").resid(), 1e-10)


def test_types_and_spellings_that_drift_between_files(frame, tmp_path):
    frame.loc[:199, "x"] = frame.x[:200].round()
    frame.loc[590:, "name"] = None
    frame[:200].astype({"x": "int16", "g": "int8"}).to_parquet(tmp_path / "1.parquet")
    frame[200:590].astype({"g": float}).rename(columns={"y": " Y"}).iloc[:, ::-1].to_parquet(tmp_path / "2.parquet")
    last = pa.Table.from_pandas(frame[590:]).drop_columns("name").append_column("name", pa.nulls(10))
    pq.write_table(last, tmp_path / "3.parquet")
    assert_same_fit(fwl.regress(FORMULA, fwl.File(tmp_path, stream=True)), fwl.regress(FORMULA, frame))


def test_files_that_do_not_belong_together(frame, tmp_path):
    data = fwl.File(tmp_path, stream=True)
    frame.to_parquet(tmp_path / "1.parquet")
    frame.drop(columns="g").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(fwl.FwlError, match=r"2\.parquet' has no column 'g'"):
        fwl.regress(FORMULA, data)
    frame.astype({"g": str}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(fwl.FwlError, match="disagree on a column's type"):
        fwl.regress(FORMULA, data)
    (tmp_path / "2.parquet").write_bytes((tmp_path / "1.parquet").read_bytes()[:-50])
    with pytest.raises(fwl.FwlError, match=r"2\.parquet'.*cut short"):
        fwl.regress(FORMULA, data)


CHANGES = {
    "rewritten": lambda frame, folder: frame[:300].assign(x=frame.x[:300] + 1).to_parquet(folder / "0000.parquet"),
    "added": lambda frame, folder: frame.to_parquet(folder / "0009.parquet"),
    "removed": lambda frame, folder: os.remove(folder / "0001.parquet"),
    "cut short": lambda frame, folder: os.truncate(folder / "0001.parquet", 100),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("before", [2, 3, 5])
def test_a_change_between_passes_is_an_error(change, before, frame, tmp_path, monkeypatch):
    folder, title = sources.build("folder", frame, tmp_path, monkeypatch, [300, 300]), StoredSource._title

    def changing(source):
        if source._passes + 2 == before:
            CHANGES[change](frame, folder)
        return title(source)

    monkeypatch.setattr(StoredSource, "_title", changing)
    with pytest.raises(fwl.FwlError, match=r"has (changed|gone) since it was first read"):
        fwl.regress(FORMULA, folder, cluster="h")


def test_each_pass_reads_only_what_it_needs(frame, tmp_path, monkeypatch):
    path, passes, reduce = sources.build("parquet", frame, tmp_path, monkeypatch), [], StoredSource.reduce

    def counted(source, work, merge, needs, threads):
        passes.append(set(needs))
        return reduce(source, work, merge, needs, threads)

    monkeypatch.setattr(StoredSource, "reduce", counted)
    fwl.regress(FORMULA, path, cluster="name")
    assert len(passes) <= 5 and {"g", "name"} in passes
    assert set().union(*passes) == {"y", "x", "g", "name"}


def test_single_precision_and_decimals(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"y": rng.normal(size=90).astype("f4"), "x": rng.integers(0, 99, 90), "b": rng.random(90) < 0.5}
    )
    table = pa.Table.from_pandas(frame)
    pq.write_table(table.set_column(1, "x", table["x"].cast(pa.decimal128(22, 2))), tmp_path / "a.parquet", 20)
    assert_same_fit(fwl.regress("y ~ x + b", fwl.File(tmp_path, stream=True)), fwl.regress("y ~ x + b", frame))
