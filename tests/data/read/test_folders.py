"""Which of a folder's files are read, and in which order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.cli import main

both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["y", "x"])


@pytest.mark.parametrize(
    "mark, reader",
    [("_delta_log/0.json", "scan_delta"), ("metadata/v1.metadata.json", "scan_iceberg"), (".hoodie/a", "hudi")],
)
@pytest.mark.parametrize("within", ["", "data", "data/k=1", "**/*.parquet"])
def test_a_table_with_a_log_is_refused(mark, reader, within, frame, save, tmp_path):
    save("{}", mark)
    frame.to_parquet(path := save("", "data/k=1/a.parquet"))
    with pytest.raises(fwl.FwlError, match=reader):
        fwl.regress("y ~ x", tmp_path / within)
    assert fwl.regress("y ~ x", path).nobs == 60


@both_ways
@pytest.mark.parametrize("keys", [["BRK", "BRK.B", "BRK-A", "b"], [1, 2, 10, 11]])
def test_keys_come_in_the_order_of_pandas(keys, stream, frame, tmp_path):
    frame.assign(k=keys * 15).to_parquet(tmp_path, partition_cols=["k"])
    fit = fwl.regress("y ~ x", fwl.File(tmp_path, stream=stream))
    assert_close(fit.resid(), fwl.regress("y ~ x", pd.read_parquet(tmp_path)).resid())


@both_ways
def test_numbered_files_give_values_on_their_index(stream, frame, tmp_path):
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    file, read = fwl.File(tmp_path, stream=stream), pd.read_parquet(tmp_path)
    with pytest.warns(fwl.FwlWarning, match="join them by that index"):
        read["resid"] = fwl.regress("y ~ x", file).resid()
        read["net"] = fwl.residualize(file, ["y"], controls="x")["y"]
    expected = fwl.regress("y ~ x", read).resid()
    assert_close(read[["resid", "net"]], np.column_stack([expected, expected]))


@both_ways
def test_numbered_files_without_an_index_need_an_order(stream, frame, tmp_path):
    dd.from_pandas(frame, 12).to_parquet(folder := tmp_path / "in", write_index=False)
    fit = fwl.regress("y ~ x", fwl.File(folder, stream=stream))
    for by_position in (fit.resid, fit.fitted, lambda: list(fit.row_batches()), lambda: fit.predict(folder)):
        with pytest.raises(fwl.FwlError, match=r"'part.9.parquet' before 'part.10.parquet'.*order='pandas'"):
            by_position()
    for order, read in (("pandas", pd.read_parquet(folder)), ("dask", frame)):
        fit = fwl.regress("y ~ x", fwl.File(folder, stream=stream, order=order))
        assert_close(fit.resid(), fwl.regress("y ~ x", read).resid())
    with pytest.raises(SystemExit):
        main(["regress", str(folder), "y ~ x", "--stream" if stream else "--load", "-o", str(tmp_path / "out.csv")])
    written = pd.read_csv(tmp_path / "out.csv")
    assert_close(written.resid, fwl.regress("y ~ x", written).resid())


def test_a_totals_row_in_a_later_file_is_refused(save, tmp_path):
    save("g,y\na,5\nb,1\nc,9\n", "1.csv")
    save("g,y\na,1\nb,2\nTotal,3\n", "2.csv")
    with pytest.raises(fwl.FwlError, match=r"Row 4 of .*2\.csv' is a totals row"):
        fwl.regress("y ~ 1", tmp_path)
