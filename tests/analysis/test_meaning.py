"""Figures and sentences that must keep their meaning however a model is written."""

import designs
import pytest
from checks import assert_close

import fwl
from fwl.cli import main


@pytest.fixture
def frame():
    return designs.draw(0, shape="crossed", missing=False).frame.assign(x0=lambda d: d.x0 + 20)


def test_a_full_set_of_dummies_counts_as_a_constant(frame):
    hidden, plain = (fwl.regress(f"y ~ {start} + C(d) + x0", frame, weights="w") for start in "01")
    assert_close([hidden.r2, hidden.r2_adjusted], [plain.r2, plain.r2_adjusted])
    assert_close(hidden.partial("x0").vif, plain.partial("x0").vif)
    assert_close(hidden.explain("x0").table().slope, plain.explain("x0").table().slope)


def test_a_share_among_several_is_not_called_the_effect_of_leaving_it_out(frame):
    fit = fwl.regress("y ~ x0 + x1 + c0", frame)
    assert "pushes" in str(fit.omitted_bias("x0", "x1"))
    assert "pushes" not in str(fit.omitted_bias("x0", "x1 + c0"))


def test_compare_is_robust_if_either_fit_is(frame):
    test = fwl.compare(fwl.regress("y ~ x0", frame, vcov="hc1"), fwl.regress("y ~ x0 + x1", frame))
    assert_close(test.robust.statistic, fwl.regress("y ~ x0 + x1", frame, vcov="hc1").tstat()["x1"] ** 2)


def test_costs_leave_out_terms_that_change_meaning(frame):
    small, big = fwl.regress("y ~ x0 + c0 + I(x0 + x1)", frame), fwl.regress("y ~ x0 + c0 + x1 + c1", frame)
    assert list(fwl.compare(small, big).table().index) == ["c0"]
    with pytest.warns(fwl.FwlWarning):
        trap = fwl.regress("y ~ x0 + p + q + r + s", frame.assign(**{n: frame.d == i for i, n in enumerate("pqrs")}))
    assert list(trap.f_test("p + r").table().index) == ["x0"]


def test_a_table_takes_whole_terms(frame):
    text = fwl.table(fwl.regress("y ~ x0 + x1 + C(d)", frame), terms="C(d) + x1")
    assert "C(d)[T.3]" in text and "x1" in text and "x0" not in text


def test_an_option_given_twice_is_refused(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "data.csv")
    with pytest.raises(SystemExit) as stop:
        main(["regress", str(tmp_path / "data.csv"), "y ~ x0", "--controls", "c0", "--controls", "c1"])
    assert stop.value.code == 1 and "--controls was given 2 times" in capsys.readouterr().err
