"""`fwl screen`'s transforms, horizons, series and plot."""

import numpy as np
import pandas as pd
import panels
import pytest

import fwl
from fwl.cli import main

FRAME = panels.draw(0, dates=12).replace(np.inf, np.nan)
COMMAND = ["screen", "panel.csv", "--y", "y,y2", "--signals", "s0,s3", "--controls", "a", "--by", "date"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("panel.csv", index=False)


def status_of(*options):
    with pytest.raises(SystemExit) as ended:
        main([*COMMAND, *options])
    return ended.value.code


def test_it_writes_what_the_library_gives(tmp_path, capsys):
    files = ["-o", "table.csv", "--periods", "periods.csv", "--plot", "decay.png", "--measure", "rank_ic"]
    assert status_of("--transform", "rank", "--horizon", "y=1, y2=3", *files) == 0
    arguments, model = (FRAME, ["y", "y2"], ["s0", "s3"]), {"controls": "a", "by": "date", "transform": "rank"}
    expected = fwl.screen(*arguments, horizon={"y": 1, "y2": 3}, **model)
    pd.testing.assert_frame_equal(pd.read_csv("table.csv"), expected, rtol=1e-9)
    pd.testing.assert_frame_equal(pd.read_csv("periods.csv"), fwl.screen_periods(*arguments, **model), rtol=1e-9)
    assert (tmp_path / "decay.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    assert "'y': CR1 clustered by date. 'y2': equal-weighted cosine (horizon 3)" in printed
    assert f"Left out {FRAME.a.isna().sum()} of the rows that have 'y'" in printed and "rank IC" in printed


def test_the_series_alone_goes_to_standard_output(capsys):
    assert status_of("--periods", "-", "--no-rank-ic", "--horizon", "2") == 0
    header, *rows = capsys.readouterr().out.replace('"', "").splitlines()
    assert header == "date,outcome,term,nobs,slope,ic,surviving_share,status" and len(rows) == 12 * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--horizon", "1,3"], "f1=1,f21=21"),
        (["--horizon", "y=two"], "f1=1,f21=21"),
        (["--horizon", "y=1", "--horizon", "y=2"], "twice"),
        (["--horizon", "y22=2"], "Did you mean 'y2'"),
        (["--measure", "ic"], "without --plot"),
        (["--plot", "a.png", "--measure", "rank_ic", "--no-rank-ic"], "leaves out"),
        (["--periods", "a.csv", "-o", "a.csv"], "same name"),
    ],
)
def test_refusals(options, message, capsys):
    assert status_of(*options) != 0
    assert message in capsys.readouterr().err
