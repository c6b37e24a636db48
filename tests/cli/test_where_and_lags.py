"""`--where`, `--unit`, `--time` and `--time-step` give what the library's arguments do."""

import io

import numpy as np
import pandas as pd
import pytest

import fwl
from fwl.cli import main

WHERE = "code != '07' & date >= '2020-03-01'"
LAGS = {"unit": "code", "time_step": "observed"}


@pytest.fixture
def path(tmp_path):
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(240), 12)
    dates = pd.date_range("2020-01-31", periods=13, freq="ME").delete(6).strftime("%d/%m/%Y")
    frame = pd.DataFrame({"code": [f"{u:02}" for u in unit], "date": dates[period], "w": rng.uniform(1, 2, 240)})
    frame.assign(x=rng.normal(size=240), y=rng.normal(size=240)).to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def run(capsys, *words):
    with pytest.raises(SystemExit) as ended:
        main([*map(str, words), "--where", WHERE, "--weights", "1 / w"])
    out, err = capsys.readouterr()
    assert not ended.value.code, err
    return pd.read_csv(io.StringIO(out))


@pytest.mark.parametrize("command", ["regress", "fama-macbeth", "factor-model"])
def test_models_with_a_formula(path, capsys, command):
    options = ["--unit", "code", "--time", "date", "--time-step", "observed", "--format", "csv"]
    model = getattr(fwl, command.replace("-", "_"))
    expected = model(
        "y ~ lag(x)", pd.read_csv(path, dtype={"code": str}), time="date", where=WHERE, weights="1 / w", **LAGS
    )
    np.testing.assert_allclose(run(capsys, command, path, "y ~ lag(x)", *options).estimate, expected.coef())


def test_screen(path, capsys):
    options = ["--by", "date", "--unit", "code", "--time-step", "observed", "--format", "csv"]
    found = run(capsys, "screen", path, "--y", "lead(y)", "--signals", "x,lag(x, [1, 2])", *options)
    expected = fwl.screen(path, "lead(y)", ["x", "lag(x, 1:2)"], by="date", where=WHERE, weights="1 / w", **LAGS)
    np.testing.assert_allclose(found.estimate, expected.estimate)


def test_results_by_row_and_by_group(path, capsys):
    found = run(capsys, "residualize", path, "--columns", "y", "--controls", "x", "--by", "date")
    assert found.y_resid.notna().sum() == 19 * 10
    assert run(capsys, "betas", path, "y ~ x", "--by", "code").nobs.tolist() == [10] * 19
