"""Lags among the controls of `residualize`."""

from pathlib import Path

import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.cli import main

PATH = Path(__file__).parents[2] / "examples" / "grunfeld.csv"
FRAME = pd.read_csv(PATH)
FRAME = FRAME.assign(earlier=FRAME.groupby("firm").value.shift()).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"by": "year"}, {"unit": "firm"}),
        ({"absorb": "firm"}, {"unit": "firm", "time": "year", "time_step": 1}),
        ({"by": "firm", "time": "year", "window": 6}, {}),
    ],
    ids=str,
)
def test_a_lag_is_the_column_computed_beforehand(options, ids):
    expected = fwl.residualize(FRAME, "invest", controls="earlier", **options)
    assert_close(fwl.residualize(FRAME, "invest", controls="lag(value)", **options, **ids), expected)
    assert_close(fwl.Projection(FRAME, controls="lag(value)", **options, **ids).residualize("invest"), expected)


def test_one_series_needs_only_a_time():
    series = FRAME[FRAME.firm == FRAME.firm[0]]
    expected = fwl.residualize(series, "invest", controls="earlier")
    assert_close(fwl.residualize(series, "invest", controls="lag(value)", time="year"), expected)
    with pytest.raises(fwl.FwlError, match="no effect"):
        fwl.residualize(series, "invest", controls="value", time="year")


def test_a_projection_with_lags_is_not_kept():
    projection = fwl.Projection(FRAME, controls="np.log(lag(value))", unit="firm", time="year")
    with pytest.raises(fwl.FwlError, match=r"reads another period.*cannot be kept"):
        projection.fit("invest")


def test_the_command(tmp_path):
    options = ["--columns", "invest", "--controls", "lag(value)", "--by", "year", "--unit", "firm"]
    with pytest.raises(SystemExit) as stop:
        main(["residualize", str(PATH), *options, "-o", str(tmp_path / "out.csv")])
    assert not stop.value.code
    expected = fwl.residualize(FRAME.sort_index(), "invest", controls="earlier", by="year").invest
    assert_close(pd.read_csv(tmp_path / "out.csv").invest_resid, expected)
