"""Inputs on which other tools give wrong numbers without a word."""

import numpy as np
import oracle
import pandas as pd
import panels
import pytest
from checks import assert_close

import fwl

pytestmark = pytest.mark.usefixtures("either_way")
ABSORBED = [None, "sector", "sector + country"]


def orthogonal(frame, values, columns):
    assert values.isna().equals(frame[values.name].isna())
    for _, rows in frame.assign(values=values).dropna(subset="values").groupby("date"):
        assert rows[columns].sub(rows[columns].mean()).corrwith(rows["values"]).abs().max() < 1e-9


@pytest.mark.parametrize("absorb", ABSORBED)
def test_raw_market_cap_beside_unit_styles(absorb):
    frame = panels.draw(0, holes=False)
    frame["cap"] = 1e9 * np.exp(frame.b - 5 + frame.y2)
    out = fwl.residualize(frame, ["s0", "s1"], controls="cap + a + b", absorb=absorb, by="date")
    effects = absorb.split(" + ") if absorb else []
    for signal in out:
        orthogonal(frame, out[signal], ["cap", "a", "b"])
        for _, rows in frame.groupby("date"):
            expected = oracle.fit(rows, signal, ["cap", "a", "b"], absorb=effects, singletons="keep").resid
            assert_close(out[signal][rows.index], expected)


@pytest.mark.parametrize("absorb", ABSORBED)
@pytest.mark.parametrize("kind", ["float64", "float32"])
def test_a_spanned_signal_is_nan_with_a_reason(absorb, kind):
    frame = panels.draw(1, holes=False)
    frame["copy"] = (1e3 + 0.3 * frame.a - 7 * frame.b + bool(absorb) * (frame.sector == "B")).astype(kind)
    frame["flat"] = 0.1 * frame.date
    model = {"controls": "a + b", "absorb": absorb, "by": "date"}
    with pytest.warns(fwl.FwlWarning, match=r"'copy' in 7 of 7 groups.*spanned by the controls.*'flat'.*constant"):
        out = fwl.residualize(frame, ["copy", "flat", "s0"], standardize=True, **model)
    assert out[["copy", "flat"]].isna().all(axis=None)
    assert_close(out.s0.groupby(frame.date).std(), np.ones(7))
    table = fwl.screen(frame, "y", ["copy", "flat", "s0"], **model)
    assert list(table.status) == ["spanned by the controls and effects", "constant", "ok"]
    assert table.q_value[2] == table.p_value[2]


@pytest.mark.parametrize("absorb", ABSORBED)
def test_a_nearly_spanned_signal_keeps_what_is_left(absorb):
    frame, model = panels.draw(2, holes=False), {"controls": "a + b", "absorb": absorb, "by": "date"}
    frame["near"] = frame.a - frame.b + 1e-6 * frame.s1
    out = fwl.residualize(frame, ["near", "s1"], **model)
    assert_close(out.near * 1e6, out.s1)


def test_nearly_collinear_controls():
    frame = panels.draw(3, holes=False)
    frame["a"] = np.round(frame.a * 1024) / 1024
    frame["twin"] = frame.a + 2.0**-30 * np.round(frame.b * 1024)
    out = fwl.residualize(frame, "s1", controls="a + twin", absorb="sector", by="date")
    assert_close(out.s1, panels.residuals(frame.assign(b=np.round(frame.b * 1024)), "effect", "s1", "date"))


@pytest.mark.parametrize("name", ["controls", "effect", "two effects"])
@pytest.mark.parametrize("by", [None, "date"])
def test_units_and_offsets_never_matter(name, by):
    frame = panels.draw(4).round({"a": 3}).assign(a=lambda f: f.a * 1000 // 1)
    model = panels.MODELS[name][0] | {"by": by, "weights": "w"}
    moved = frame.assign(a=frame.a + 1.7e9, b=frame.b * 1e-7, w=frame.w * 1e-12, s1=frame.s1 * 1e-8)
    assert_close(fwl.residualize(moved, "s1", **model) * 1e8, fwl.residualize(frame, "s1", **model))


@pytest.mark.filterwarnings("ignore:The result is NaN")
@pytest.mark.parametrize("name", ["controls", "effect", "two effects"])
@pytest.mark.parametrize("fault", ["tiny", "constant", "huge", "collinear"])
def test_one_degenerate_date_leaves_the_others_alone(name, fault):
    frame, model = panels.draw(5, order="date"), panels.MODELS[name][0] | {"by": "date"}
    first = frame.date == frame.date.min()
    bad = {
        "tiny": frame[~first | (frame.stock < 3)],
        "constant": frame.assign(s0=frame.s0.mask(first, 1e12)),
        "huge": frame.assign(s0=frame.s0.mask(first, frame.s0 * 1e15), a=frame.a.mask(first, frame.a + 1e13)),
        "collinear": frame.assign(a=frame.a.mask(first, frame.b)),
    }[fault]
    assert_close(
        fwl.residualize(bad, "s0", **model).s0[~first], fwl.residualize(frame, "s0", **model).s0[~first], 1e-12
    )
    status = fwl.Projection(bad, **model).diagnose("s0").set_index("group").status
    expected = {"tiny": "too few rows for the controls and effects", "constant": "constant"}.get(fault, "ok")
    assert list(status) == [expected] + ["ok"] * 6


def test_a_huge_group_does_not_spoil_an_iterative_solve():
    rng, n = np.random.default_rng(0), 40_000
    frame = pd.DataFrame({"g": np.arange(n) % 2, "p": rng.integers(0, 2500, n), "q": rng.integers(0, 2500, n)})
    frame["s"] = rng.normal(size=n) * np.where(frame.g, 1.0, 1e12)
    alone = frame[frame.g == 1]
    assert_close(
        fwl.residualize(frame, "s", absorb="p + q", by="g").s[alone.index],
        fwl.residualize(alone, "s", absorb="p + q").s,
    )


def test_a_gap_in_the_row_that_holds_almost_all_the_weight():
    frame = panels.draw(6, holes=False)
    frame.loc[frame.s1.isna(), ["w", "b"]] = 1e13, 1e7
    out = fwl.residualize(frame, "s1", by="date", weights="w", **panels.MODELS["effect"][0])
    assert_close(out.s1, panels.residuals(frame, "effect", "s1", "date", "w"))


def test_diagnose_gives_the_surviving_share():
    frame = panels.draw(7)
    table = fwl.Projection(frame, by="date", **panels.MODELS["effect"][0]).diagnose(["s1", "s3"])
    frame["left"] = panels.residuals(frame, "effect", "s1", "date")
    dates = frame.dropna(subset="left").groupby("date")
    assert_close(table.surviving_share[:7], dates.left.var() / dates.s1.var())
    assert list(table.nobs[:7]) == list(dates.size())
    assert table.status[7 + 2] == "no usable rows"


def test_a_signal_with_no_values():
    with pytest.warns(fwl.FwlWarning, match="'none' .no usable rows"):
        out = fwl.residualize(panels.draw(8).assign(none=None), ["none", "s0"], absorb="sector", by="date")
    assert out.none.isna().all() and out.s0.notna().all()


def test_a_gap_in_a_heavy_row_that_comes_first():
    frame = panels.draw(2, dates=1, order="date", holes=False)
    frame.loc[0, ["w", "s0"]] = 1e13, np.nan
    out = fwl.residualize(frame, "s0", controls="a + b", weights="w")
    assert_close(out.s0, panels.residuals(frame, "controls", "s0", weights="w"))


def test_a_group_below_min_size_has_no_surviving_share():
    frame = panels.draw(0, holes=False)
    table = fwl.Projection(frame, controls="a", by="date", min_size=30).diagnose(["s0", "s3"])
    assert {"ok", "fewer rows than min_size"} <= set(table.status)
    assert list(table.surviving_share.isna()) == list(table.nobs < 30)
