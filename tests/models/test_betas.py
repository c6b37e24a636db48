"""Betas against a regression for every row or group."""

import io
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import panels
import polars as pl
import pyarrow as pa
import pytest
import sources
from checks import assert_close

import fwl
from fwl.cli import main

PANEL = {"by": "stock", "time": "date"}
TERMS = ["Intercept", "a", "b"]


def draw(seed, dates=40, stocks=3, **options):
    """A ragged panel on uneven dates."""
    frame = panels.draw(seed, dates=dates, stocks=stocks, **options)
    days = np.random.default_rng(seed).integers(1, 9, dates).cumsum()
    return frame.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(days[frame.date - 20200101], "D"))


def series(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "y"]).assign(t=np.arange(rows))
    return frame.assign(y=frame.y + frame.a - 2 * frame.b)


def one_fit(design, outcome, weights, decays, constant=True):
    """Coefficients, errors and statistics, from the matrices that map the outcome to coefficients and residuals."""
    both = weights * decays
    to_slopes = np.linalg.pinv(design * np.sqrt(both)[:, None]) * np.sqrt(both)
    to_residuals = np.eye(len(design)) - design @ to_slopes
    squares = both @ (to_residuals @ outcome) ** 2
    variance = squares / (both @ to_residuals**2 @ (1 / weights))
    errors = np.sqrt(variance * to_slopes**2 @ (1 / weights))
    total = both @ (outcome - constant * np.average(outcome, weights=both)) ** 2
    spread = np.sqrt(variance * decays.sum() / both.sum())
    return [
        *(to_slopes @ outcome),
        *errors,
        len(design),
        1 - squares / total,
        spread,
        decays.sum() ** 2 / (decays @ decays),
    ]


def ages(rows, length):
    """How far before the last row each one lies, in units of a count of rows or of a span."""
    if not isinstance(length, str):
        return np.arange(len(rows))[::-1] / length
    months = (12 * rows.date.dt.year + rows.date.dt.month).to_numpy()
    if length.endswith("M"):
        return (months[-1] - months) / int(length[:-1])
    return ((rows.date.iloc[-1] - rows.date) / pd.Timedelta(length)).to_numpy()


def by_hand(frame, window=None, halflife=None, lag=0, min_size=None, weights=None, constant=True):
    """The columns of `betas` for s1 on a and b, and the residual."""
    terms = TERMS[not constant :]
    names = [*terms, *(f"{term}_se" for term in terms), "nobs", "r2", "resid_sd", "effective_nobs", "residual"]
    found = {}
    min_size = min_size or (window if isinstance(window, int) else len(terms) + 10)

    def fit_up_to(past, design, outcome, w):
        inside = np.arange(len(past)) if window in (None, "expanding") else np.flatnonzero(ages(past, window) < 1)
        decays = 0.5 ** ages(past, halflife)[inside] if halflife else np.ones(len(inside))
        if len(inside) >= min_size and len(inside) > len(terms):
            return one_fit(design[inside], outcome[inside], w[inside], decays, constant)
        return None

    for rows in panels.groups_of(panels.usable(frame, "controls", ["s1"], weights).sort_values("date"), "stock"):
        design, outcome = rows.assign(Intercept=1.0)[terms].to_numpy(), rows.s1.to_numpy()
        w = rows[weights].to_numpy() if weights else panels.ones(rows)
        for i in range(lag, len(rows)):
            if values := fit_up_to(rows[: i + 1 - lag], design, outcome, w):
                found[rows.index[i]] = [*values, outcome[i] - design[i] @ values[: len(terms)]]
        for label, date in frame.date[frame.stock == rows.stock.iloc[0]].drop(rows.index).items() if lag else ():
            stop = (rows.date < date).sum() + 1 - lag
            if stop > 0 and (values := fit_up_to(rows[:stop], design, outcome, w)):
                found[label] = [*values, np.nan]
    return pd.DataFrame.from_dict(found, orient="index", columns=names).reindex(frame.index)


@pytest.fixture(params=["products", "factors"])
def either_sum(request, monkeypatch):
    """Run a test in small blocks, as users would and again with Givens rotations alone."""
    monkeypatch.setattr("fwl.projection.grouped.window_fits.USE_PRODUCTS", request.param == "products")
    monkeypatch.setattr("fwl.projection.grouped.windows._BLOCK_VALUES", 150)
    monkeypatch.setattr("fwl.projection.grouped.window_fits._STACK_VALUES", 0)
    monkeypatch.setattr("fwl.projection.grouped.window_fits._FEWEST_WINDOWS", 8)


WINDOWS = [
    {"window": 9},
    {"window": 12, "min_size": 5, "lag": 2, "weights": "w"},
    {"window": "60D", "weights": "w", "min_size": 1},
    {"window": "3M", "lag": 1, "min_size": 1},
    {"window": "expanding", "min_size": 6},
    {"halflife": 4.5, "weights": "w", "lag": 1, "min_size": 1},
    {"halflife": "3W"},
    {"halflife": "2M", "window": 15, "min_size": 6},
    {"halflife": 6, "window": "80D", "weights": "w", "min_size": 1},
]


@pytest.mark.parametrize("options", WINDOWS, ids=str)
@pytest.mark.parametrize("constant", [True, False])
def test_each_row_has_its_own_regression(options, constant, either_sum):
    frame, right = draw(0), "a + b" if constant else "0 + a + b"
    out, expected = fwl.betas(f"s1 ~ {right}", frame, **PANEL, **options), by_hand(frame, **options, constant=constant)
    assert out.index.equals(frame.index) and ("effective_nobs" in out) == ("halflife" in options)
    fitted = expected.a.notna()
    assert fitted.sum() > 30 and out.a.notna().equals(fitted)
    for name in out:
        np.testing.assert_allclose(out[name][fitted], expected[name][fitted], rtol=1e-9, atol=1e-11, err_msg=name)
    residuals = fwl.residualize(frame, "s1", controls=right, **PANEL, **options).s1
    assert_close(residuals, expected.residual, 1e-9)


@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize("by", ["stock", ["half", "stock"], None])
def test_a_lagged_beta_does_not_wait_for_its_own_row(by, lag):
    """Otherwise its gaps would tell which returns are going to be missing."""
    frame = draw(3, stocks=3 if by else 1).assign(half=lambda frame: frame.date.dt.month > 3)
    frame["date"] = frame.date.dt.strftime("%d %b %Y").mask(frame.index == frame.index[0])
    latest = pd.to_datetime(frame.date) == pd.to_datetime(frame.date).max()
    options = {"by": by, "time": "date", "window": 6, "lag": lag}
    known = fwl.betas("s1 ~ a", frame, **options)
    assert known.a[latest].notna().all() and known.iloc[0].isna().all()
    for name in ("s1", "a"):
        assert fwl.betas("s1 ~ a", frame.assign(**{name: frame[name].mask(latest)}), **options).equals(known)


@pytest.mark.parametrize("options", [{}, {"window": 8, "lag": 1}], ids=str)
def test_terms_are_lagged_within_their_group(options):
    frame = panels.draw(4, dates=28, stocks=3)
    earlier = frame.assign(date=frame.date + 1).set_index(["stock", "date"]).a.rename("earlier")
    frame = frame.join(earlier, on=["stock", "date"])
    expected = fwl.betas("s1 ~ a + earlier", frame, **PANEL, **options)
    assert expected.earlier.notna().mean() > 0.2
    assert_close(fwl.betas("s1 ~ a + lag(a)", frame, **PANEL, **options), expected)


def test_rows_outside_where_get_no_lagged_beta():
    frame, options = draw(5), PANEL | {"window": 6, "lag": 1}
    expected = fwl.betas("s1 ~ a", frame[frame.b > 0], **options).reindex(frame.index)
    assert expected.a.notna().any()
    assert_close(fwl.betas("s1 ~ a", frame, where="b > 0", **options), expected)


def test_many_terms_and_controls(either_sum):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(70, 10)), columns=[*"abcdefghi", "y"]).assign(t=range(70))
    out = fwl.betas("y ~ h + i", frame, controls=list("abcdefg"), time="t", window=25, halflife=10)
    assert list(out)[:4] == ["Intercept", "h", "i", "Intercept_se"]
    for stop in (25, 40, 70):
        rows = frame[stop - 25 : stop].assign(one=1.0)
        full = one_fit(
            rows[[*"abcdefg", "one", "h", "i"]].to_numpy(), rows.y.to_numpy(), np.ones(25), 0.5 ** ages(rows, 10)
        )
        np.testing.assert_allclose(out.iloc[stop - 1], full[7:10] + full[17:], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("seed", range(len(WINDOWS)))
def test_later_dates_change_no_earlier_value(seed):
    """The later rows have other sizes, a new first level of a control, a new stock and another precision."""
    frame, options = draw(seed, dates=60), WINDOWS[seed]
    frame["a"] = frame.a.astype(np.float32).astype(float)
    frame["near"] = 3 * frame.b + 3e-8 * frame.macro
    frame["near"] = frame.near.astype(np.float32).astype(float)
    frame["kind"] = np.random.default_rng(seed).choice(["m", "n"], len(frame))
    later = frame.date > frame.date.quantile(0.4 + seed / 20)
    frame.loc[later, ["a", "near", "s1"]] *= 1e9 * np.pi
    frame.loc[later, "kind"] = "a"
    frame.loc[later & (frame.stock == 1), "stock"] = -1
    for formula, controls in [("s1 ~ a + b", None), ("s1 ~ a + b + near", None), ("s1 ~ a", "C(kind)")]:
        before = fwl.betas(formula, frame[~later], controls=controls, **PANEL, **options)
        after = fwl.betas(formula, frame, controls=controls, **PANEL, **options)[~later]
        assert before.a.notna().any()
        pd.testing.assert_frame_equal(before, after, check_exact=controls is None, rtol=1e-9)


@pytest.mark.parametrize("options", [{"window": 30}, {"halflife": 10}, {"window": "expanding"}], ids=str)
def test_large_levels_cost_no_digits(options, either_sum):
    frame = series(1, 200)
    frame[["a", "b", "y"]] = (frame[["a", "b", "y"]].cumsum() * 64).round() / 64
    raised = frame.assign(a=frame.a + 2.0**33, b=frame.b - 2.0**30, y=frame.y + 2.0**35)
    plain, out = (fwl.betas("y ~ a + b", data, time="t", **options)[10:] for data in (frame, raised))
    names = ["a", "b", "a_se", "b_se", "r2", "resid_sd"]
    np.testing.assert_allclose(out[names], plain[names], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "passed"), [({"window": 20}, 60), ({"window": 20, "halflife": 3}, 60), ({"halflife": 2}, 340)], ids=str
)
@pytest.mark.parametrize("row", [0, 19, 39])
def test_an_outlier_leaves_no_trace_once_it_has_passed(options, passed, row):
    frame = series(2, 900)
    spiked = frame.copy()
    spiked.loc[row, ["a", "y"]] = 1e14
    clean, out = (fwl.betas("y ~ a + b", data, time="t", **options)[passed:] for data in (frame, spiked))
    np.testing.assert_allclose(out, clean, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("options", [{"window": 12}, {"window": 12, "halflife": 5}, {}], ids=str)
@pytest.mark.parametrize(
    ("third", "lost"),
    [("0 * a", ["c"]), ("0 * a + 3", ["Intercept", "c"]), ("2 * a", ["a", "c"]), ("a + 1", ["Intercept", "a", "c"])],
)
def test_a_term_that_is_not_identified_costs_only_what_is_tied_to_it(third, lost, options, either_sum):
    frame = series(3, 60).assign(stock=lambda frame: frame.t // 30)
    frame["c"] = frame.eval(third).where(frame.stock == 0, frame.a**2)
    out, without = (fwl.betas(f"y ~ a + b{more}", frame, by="stock", time="t", **options) for more in (" + c", ""))
    first, second = (slice(11, 30), slice(41, 60)) if options else (slice(0, 1), slice(1, 2))
    gone = [*lost, *(f"{term}_se" for term in lost)]
    assert out[first][gone].isna().all(axis=None) and out[second].notna().all(axis=None)
    kept = [name for name in out if name not in gone]
    np.testing.assert_allclose(out[first][kept], without[first][kept], rtol=1e-9)


def test_single_precision_is_judged_in_each_window():
    frame = series(4, 60).assign(b=lambda frame: frame.b + 1000)
    frame["copy"] = (0.3 * frame.b).astype(np.float32).astype(float)
    frame.loc[30:, "copy"] = 0.3 * frame.b + 1e-6 * frame.a**2
    out = fwl.betas("y ~ a + b + copy", frame, time="t", window=15)
    assert out["copy"][:30].isna().all() and out["copy"][45:].notna().all() and out.a[14:].notna().all()


def test_stale_prices_and_exact_fits():
    frame = series(4, 30).assign(stale=0.0, pegged=lambda frame: 1 + 2 * frame.a)
    stale, pegged = (fwl.betas(f"{name} ~ a", frame, time="t", window=8).iloc[-1] for name in ("stale", "pegged"))
    assert (stale.a, stale.a_se, stale.resid_sd) == (0, 0, 0) and np.isnan(stale.r2)
    assert pegged.a == pytest.approx(2) and (pegged.a_se, pegged.r2) == (0, 1)


def test_a_long_halt_leaves_too_little_weight_for_errors():
    frame = series(5, 60)
    frame.loc[30:, "t"] += 250
    out = fwl.betas("y ~ a", frame, time="t", halflife="5i")
    assert np.isnan(out.a_se[30]) and out.effective_nobs[30] == pytest.approx(1) and out.a_se[32:].notna().all()


def test_intervals_under_decay_cover():
    """Weights that are taken for precisions, as weighted least squares would take them, are far off here."""
    rng, stocks, dates = np.random.default_rng(0), 3000, 80
    frame = pd.DataFrame({"stock": np.repeat(np.arange(stocks), dates), "date": np.tile(np.arange(dates), stocks)})
    frame["a"], frame["w"] = rng.normal(size=len(frame)), rng.uniform(0.2, 3, len(frame))
    frame["y"] = rng.normal(size=len(frame)) / np.sqrt(frame.w)
    last = fwl.betas("y ~ a", frame, **PANEL, halflife=12, weights="w")[frame.date == dates - 1]
    for term in ("Intercept", "a"):
        assert (last[term].abs() < 2.03 * last[f"{term}_se"]).mean() == pytest.approx(0.95, abs=0.012)


def test_spans_in_every_spelling_and_type_of_time():
    frame = draw(6)
    expected = fwl.betas("s0 ~ a", frame, **PANEL, window="56D", halflife="2M")
    for window in ("8W", "56 days", "1344h", timedelta(days=56), pd.Timedelta("56D"), np.timedelta64(8, "W")):
        pd.testing.assert_frame_equal(fwl.betas("s0 ~ a", frame, **PANEL, window=window, halflife="2mo"), expected)
    dates = frame.date.dt
    typed = [dates.date, dates.strftime("%d/%m/%Y"), dates.strftime("%Y%m%d").astype(int), dates.as_unit("s")]
    for times in [*typed, frame.date.astype("category"), dates.tz_localize("Europe/London")]:
        pd.testing.assert_frame_equal(
            fwl.betas("s0 ~ a", frame.assign(date=times), **PANEL, window="56D", halflife="2M"), expected
        )


def test_months_are_whole_whatever_the_day():
    frame = series(7, 80)
    expected = fwl.betas("y ~ a", frame, time="t", window=12, halflife="4")
    ends = pd.date_range("2019-01-01", periods=80, freq="BME")
    for times in (ends, ends.to_period("M"), 100 * ends.year + ends.month):
        out = fwl.betas("y ~ a", frame.assign(t=times), time="t", window="1Y", halflife="4M", min_size=12)
        pd.testing.assert_frame_equal(out, expected)
    for times, window, halflife in [(frame.t, "12i", "4i"), (2019 + frame.t / 12, "1i", 4)]:
        out = fwl.betas("y ~ a", frame.assign(t=times), time="t", window=window, halflife=halflife, min_size=12)
        pd.testing.assert_frame_equal(out, expected)


def test_categories():
    frame = series(8, 60).assign(regime=lambda frame: np.where(frame.t < 30, "low", "high"))
    with pytest.raises(fwl.FwlError, match="base of 'regime' is 'high', which first occurs after"):
        fwl.betas("y ~ a + regime", frame, time="t", window=20)
    with pytest.raises(fwl.FwlError, match="depend on levels that first occur later"):
        fwl.betas("y ~ a + C(regime, contr.sum)", frame, time="t", window=20)
    out = fwl.betas("y ~ a + C(regime, Treatment('low'))", frame, time="t", window=20)
    assert_close(out.iloc[39, :3], fwl.regress("y ~ a + C(regime, Treatment('low'))", frame[20:40]).coef())
    assert_close(out.iloc[25, :3], [*fwl.regress("y ~ a", frame[6:26]).coef(), np.nan])


@pytest.mark.parametrize("by", ["stock", ["country", "stock"], None], ids=str)
@pytest.mark.parametrize("formula", ["s1 ~ a + b", "s1 ~ 0 + a + b", "s1 ~ a + b | half"])
def test_by_group(formula, by):
    frame = draw(9).assign(half=lambda frame: frame.date.dt.day > 15, b=lambda frame: frame.b + 100)
    out = fwl.betas(formula, frame, by=by, weights="w")
    groups = frame.groupby(by) if by else [(0, frame)]
    assert list(out.index) == [label for label, _ in groups]
    for label, rows in groups:
        fit, row = fwl.regress(formula, rows, weights="w", vcov="iid"), out.loc[label]
        terms = list(fit.coef().index)
        np.testing.assert_allclose(
            row.iloc[: 2 * len(terms) + 2], [*fit.coef(), *fit.se(), fit.nobs, fit.r2], rtol=1e-9
        )


def test_an_expanding_window_ends_at_its_group_s_fit():
    frame = draw(10)
    rolled = fwl.betas("s1 ~ a + b", frame, **PANEL, window="expanding", weights="w").dropna()
    last = rolled.loc[frame.loc[rolled.index].groupby("stock").date.idxmax()]
    np.testing.assert_allclose(last, fwl.betas("s1 ~ a + b", frame, **PANEL, weights="w"), rtol=1e-9)


@pytest.mark.parametrize("kind", sources.KINDS)
def test_groups_stream(kind, tmp_path, monkeypatch):
    frame = draw(11, stocks=5).reset_index(drop=True)
    expected = fwl.betas("s1 ~ a + b", frame, by="stock", weights="w")
    data = sources.build(kind, frame, tmp_path, monkeypatch)
    out = sources.to_pandas(fwl.betas("s1 ~ a + b", data, by="stock", weights="w"))
    pd.testing.assert_frame_equal(out.set_index("stock") if "stock" in out else out, expected, rtol=1e-9)
    with pytest.raises(fwl.FwlError, match="halflife= needs all rows in memory"):
        fwl.betas("s1 ~ a", data, **PANEL, halflife=5)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: dict(frame.items())])
@pytest.mark.parametrize("options", [{}, {"window": "150D"}], ids=str)
def test_the_result_has_the_type_of_the_data(convert, options):
    frame = draw(12).reset_index(drop=True).assign(stock=lambda frame: "s" + frame.stock.astype(str))
    data = convert(frame)
    out = pickle.loads(pickle.dumps(fwl.betas("s1 ~ a", data, **PANEL, prefix="x_", **options)))
    assert type(out) is type(data)
    expected = fwl.betas("s1 ~ a", frame, **PANEL, **options).add_prefix("x_").reset_index(drop=bool(options))
    pd.testing.assert_frame_equal(pd.DataFrame(sources.to_pandas(out)), expected, check_dtype=False)


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["s2", "unused", "s1", "s0"]), "period"], ids=str)
def test_results_by_group_join_the_data(kind):
    frame = draw(14).assign(stock=lambda frame: "s" + frame.stock.astype(str))
    if kind == "period":
        data = frame.assign(stock=frame.date.dt.to_period("Q"))
    else:
        data = pl.from_pandas(frame).cast({"stock": kind})
    joined = sources.to_pandas(data.join(fwl.betas("s0 ~ b", data, by="stock", prefix="x_"), on="stock"))
    assert (
        len(joined) == len(frame)
        and (joined.x_nobs == joined.groupby("stock", observed=True).b.transform("size")).all()
    )


def test_residuals_are_standardized_by_their_window_s_decayed_spread():
    frame = series(9, 50)
    out = fwl.residualize(frame, "y", time="t", halflife=7, standardize=True).y
    decayed = frame.y.ewm(halflife=7)
    assert_close(out, (frame.y - decayed.mean()) / decayed.std(), 1e-12)


def test_the_command(tmp_path, capfd):
    frame = draw(13).reset_index(drop=True)
    frame.to_csv(tmp_path / "panel.csv", index=False)

    def run(*options):
        with pytest.raises(SystemExit) as stop:
            main(["betas", str(tmp_path / "panel.csv"), "s0 ~ a", "--by", "stock", *options])
        assert not stop.value.code
        return pd.read_csv(io.StringIO(capfd.readouterr().out))

    rolled = run("--time", "date", "--window", "10", "--halflife", "30D", "--lag", "1")
    expected = fwl.betas("s0 ~ a", frame, **PANEL, window=10, halflife="30D", lag=1, prefix="beta_")
    assert list(rolled) == [*frame, *expected]
    assert_close(rolled[list(expected)], expected)
    assert_close(run(), fwl.betas("s0 ~ a", frame, by="stock").reset_index())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 99}, "no window has 99 usable"),
        ({"min_size": 99}, "no group has 99"),
        ({"controls": "I(2 * a)"}, "in any group.*a"),
    ],
)
def test_a_result_of_nothing_says_why(options, message):
    with pytest.warns(fwl.FwlWarning, match=message):
        assert fwl.betas("s0 ~ a", draw(0), **PANEL, **options).a.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "3m"}, "'min' for minutes or 'M' for months"),
        ({"window": "20B"}, "trading days"),
        ({"window": "1.5M"}, "whole number of months"),
        ({"window": "0D"}, "longer than nothing"),
        ({"window": timedelta(days=-1)}, "longer than nothing"),
        ({"window": "soon"}, "Cannot read window='soon'"),
        ({"window": 7.5}, "whole number"),
        ({"window": pd.DateOffset(months=3)}, "or a span such as"),
        ({"window": np.timedelta64(5)}, "Cannot read"),
        ({"window": "12i"}, "needs numbers"),
        ({"window": "12i", "time": "spelt"}, "no lengths of time"),
        ({"window": "90D", "time": "count"}, "needs dates.*'12i'"),
        ({"halflife": 0}, "positive number"),
        ({"halflife": 0.94}, "give halflife=11.2"),
        ({"halflife": 5, "by": "date"}, "by= must name the unit"),
        ({"halflife": True}, "positive number"),
        ({"halflife": 5, "time": None}, "halflife= needs time="),
        ({"halflife": 5, "by": None}, "more than once"),
        ({"lag": 1}, "window='expanding'"),
        ({"halflife": 5, "formula": "scale(s0) ~ a"}, "later ones included"),
        ({"window": 9, "formula": "lead(s0) ~ a", "time": "spelt", "time_step": 1}, "reads a later period"),
        ({"window": 9, "formula": "s0 ~ a | sector"}, "cannot absorb"),
        ({"formula": "s0 ~ a | sector + country"}, "at most one effect"),
        ({"formula": "s0 ~ [a ~ b]"}, "no instruments"),
        ({"formula": "s0 ~ nobs"}, "two columns called 'nobs'"),
    ],
    ids=str,
)
def test_refusals(options, message):
    frame = draw(0).assign(count=lambda frame: frame.date.rank(), nobs=1.0)
    frame["spelt"] = frame.date.dt.strftime("%Y%m%d").astype(int)
    with pytest.raises(fwl.FwlError, match=message):
        fwl.betas(data=frame, **{"formula": "s0 ~ a"} | PANEL | options)


@pytest.mark.parametrize("options", [{"window": "30i"}, {"window": "expanding"}, {"halflife": 20}], ids=str)
def test_a_window_that_counts_no_rows_waits_for_ten_to_spare(options):
    frame = series(0, 40)
    assert fwl.betas("y ~ a", frame, time="t", **options).a.first_valid_index() == 11
    assert fwl.betas("y ~ a", frame, time="t", controls="b", **options).a.first_valid_index() == 12
    assert fwl.betas("y ~ a", frame, time="t", min_size=3, **options).a.first_valid_index() == 2
    assert fwl.residualize(frame, "y", controls="a", time="t", **options).y.first_valid_index() == 11


def test_a_span_too_short_for_the_default_names_the_way_out():
    with pytest.warns(fwl.FwlWarning, match="no window has 12 usable rows. See min_size="):
        fwl.betas("y ~ a", series(0, 40), time="t", window="5i")
