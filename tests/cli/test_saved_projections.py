"""`fwl residualize --save` and `--using`."""

import io

import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.cli import main


@pytest.fixture
def run(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame[:400].to_parquet("old.parquet")
    frame[400:].assign(h=frame.h.replace(6, 7)).to_csv("new.csv", index=False)

    def command(line):
        try:
            main(["residualize", *line.split()])
            status = 0
        except SystemExit as end:
            status = end.code
        return status, *capsys.readouterr()

    return command


def test_save_and_use(run, frame):
    fit = "old.parquet --columns y,row --controls x --absorb h --standardize --save fit.fwl"
    assert run(fit) == (0, "", "")
    status, out, err = run("new.csv --using fit.fwl")
    expected = fwl.residualize(
        frame.assign(old=frame.row < 400), ["y", "row"], controls="x", absorb="h", standardize=True, fit_on="old"
    ).where(frame.h != 6)[400:]
    assert status == 0
    assert_close(pd.read_csv(io.StringIO(out))[["y_resid", "row_resid"]], expected)
    assert f"{expected.y.isna().sum()} have a level of 'h'" in err
    assert run("new.csv --using fit.fwl --columns y --suffix _n")[1].partition("\n")[0].endswith("row,y_n")

    assert "already exists" in run(fit)[2]
    assert run(f"{fit} --force -o first.parquet")[0] == run("old.parquet --using fit.fwl -o again.parquet")[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet("first.parquet"), pd.read_parquet("again.parquet"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("old.parquet", "Missing option '--columns'"),
        ("new.csv --using fit.fwl --controls x", "--controls cannot go with --using"),
        ("new.csv --using fit.fwl --proportion 0", "--proportion cannot go with --using"),
        ("new.csv --using old.parquet", "was not saved by fwl"),
        ("old.parquet --columns y --save old.parquet --force", "needs a file of its own"),
        ("old.parquet --columns y --save new.csv --force", "is a name for rows"),
        ("old.parquet --columns y --save fit.fwl --transform rank -o out.csv", "holds no rows"),
    ],
)
def test_refusals_write_nothing(run, tmp_path, line, message):
    status, out, err = run(line)
    assert (status, out) == (1, "")
    assert message in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.csv", "old.parquet"]
