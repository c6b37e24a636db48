"""`--vcov conley` and its options."""

import json

import numpy as np
import pandas as pd
import pytest

import fwl
from fwl.cli import main

CONLEY = "--vcov conley --lat lat --lon lon --cutoff-km 150"


@pytest.fixture
def plots(tmp_path):
    rng = np.random.default_rng(0)
    plot, year = np.divmod(np.arange(400), 4)
    frame = pd.DataFrame({"plot": plot, "year": year, "x": rng.normal(size=400), "y": rng.normal(size=400)})
    frame.assign(lat=rng.uniform(35, 48, 100)[plot], lon=rng.uniform(-9, 9, 100)[plot]).to_csv(tmp_path / "plots.csv")
    return tmp_path / "plots.csv"


def run(plots, options, capsys):
    with pytest.raises(SystemExit) as ended:
        main(["regress", str(plots), "y ~ x", "--format", "json", *options.split()])
    return ended.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", {}),
        ("--kernel uniform", {"kernel": "uniform"}),
        ("--time year --unit plot --lags 2", {"time": "year", "unit": "plot", "lags": 2}),
    ],
)
def test_the_options_are_the_arguments(plots, options, arguments, capsys):
    _, output, _ = run(plots, f"{CONLEY} {options}", capsys)
    fit = fwl.regress("y ~ x", pd.read_csv(plots), vcov=fwl.Conley("lat", "lon", 150, **arguments))
    assert [row["std_error"] for row in json.loads(output)["coefficients"]] == pytest.approx(list(fit.se()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vcov conley --lat lat --lon lon", "--cutoff-km KM"),
        ("--vcov conley(100)", "--cutoff-km KM"),
        ("--cutoff-km 100", "--cutoff-km has no effect without --vcov conley"),
        (f"{CONLEY} --lags 2", "--lags has no effect without --time"),
        (f"{CONLEY} --cluster plot", "Leave out"),
    ],
)
def test_options_that_are_missing_or_would_be_ignored(plots, options, message, capsys):
    status, _, notices = run(plots, options, capsys)
    assert status != 0 and message in notices
