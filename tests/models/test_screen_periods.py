"""`screen_periods`, and the means of its series in `screen`, against numpy and scipy on one date at a time."""

import numpy as np
import pandas as pd
import panels
import pytest
import sources
from panels import MODELS, SIGNALS
from scipy import stats

import fwl

FIGURES = ["slope", "ic", "rank_ic"]
TRANSFORMS = {
    None: lambda values: values,
    "rank": lambda values: (stats.rankdata(values) - 0.5) / len(values),
    "normal_scores": lambda values: stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values)),
    "winsorize": lambda values: np.clip(values, *np.quantile(values, [0.01, 0.99])),
}


def with_ties(seed, **options):
    frame = panels.draw(seed, **{"dates": 5, "stocks": 70} | options)
    return frame.assign(s0=frame.s0.round(), s2=frame.s2.round(1), y2=frame.y2.round(1))


def one_date(rows, name, signal, outcome, weights, transform):
    w = rows[weights].to_numpy() if weights else panels.ones(rows)
    design = np.column_stack(MODELS[name][1](rows))
    x, y = TRANSFORMS[transform](rows[signal].to_numpy()), rows[outcome].to_numpy()

    def products(design, x, y):
        x, y = (panels.least_squares(design, side, w)[0] for side in (x, y))
        return w @ (x * x), w @ (x * y), w @ (y * y)

    xx, xy, yy = products(design, x, y)
    rank_xx, rank_xy, rank_yy = products(np.column_stack([design, panels.ones(rows)]), *map(stats.rankdata, (x, y)))
    return [xy / xx, xy / np.sqrt(xx * yy), rank_xy / np.sqrt(rank_xx * rank_yy)]


def assert_by_hand(table, frame, name, weights=None, transform=None):
    for (outcome, signal), series in table.groupby(["outcome", "term"]):
        dates = dict(list(panels.usable(frame, name, [signal, outcome], weights).groupby("date")))
        ok = series[series.status == "ok"]
        assert list(ok.date) == list(dates)
        expected = [one_date(rows, name, signal, outcome, weights, transform) for rows in dates.values()]
        np.testing.assert_allclose(ok[FIGURES], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["constant", "no constant", "effect", "two effects", "slopes", "categories"])
def test_each_period_by_hand(name):
    frame = with_ties(1)
    table = fwl.screen_periods(frame, ["y", "y2"], SIGNALS, by="date", weights="w", **MODELS[name][0])
    assert_by_hand(table, frame, name, "w")


@pytest.mark.parametrize("transform", ["rank", "normal_scores", "winsorize"])
def test_transforms(transform, either_way):
    frame, model = with_ties(2), MODELS["effect"][0] | {"by": "date", "weights": "w", "transform": transform}
    assert_by_hand(fwl.screen_periods(frame, "y2", SIGNALS, **model), frame, "effect", "w", transform)


@pytest.mark.parametrize("covariance", [{}, {"vcov": "hc1"}, {"cluster": "stock"}], ids=str)
def test_a_transform_is_as_if_done_beforehand(covariance):
    frame, model = with_ties(3, holes=False), {"absorb": "sector", "by": "date", **covariance}
    signal = frame.groupby("date").s2
    ranked = frame.assign(s2=(signal.rank() - 0.5) / signal.transform("count"))
    pd.testing.assert_frame_equal(
        fwl.screen(frame, "y", "s2", transform="rank", **model), fwl.screen(ranked, "y", "s2", **model), rtol=1e-9
    )


def test_without_controls_the_rank_ic_is_spearmans():
    frame = with_ties(3)
    table = fwl.screen_periods(frame, "y2", SIGNALS, by="date")
    for row in table[table.status == "ok"].itertuples():
        rows = panels.usable(frame[frame.date == row.date], "constant", [row.term, "y2"])
        assert row.rank_ic == pytest.approx(stats.spearmanr(rows[row.term], rows.y2).statistic, abs=1e-12)
    rows = panels.usable(frame, "constant", ["s1", "y2"])
    assert fwl.screen(frame, "y2", "s1").rank_ic[0] == pytest.approx(stats.spearmanr(rows.s1, rows.y2).statistic)


def test_the_rank_ic_sees_only_order():
    frame, model = with_ties(4), MODELS["effect"][0] | {"by": "date"}
    stretched = frame.assign(s2=np.exp(3 * frame.s2), y=frame.y**5)
    expected = fwl.screen_periods(frame, "y", "s2", **model).rank_ic
    np.testing.assert_allclose(fwl.screen_periods(stretched, "y", "s2", **model).rank_ic, expected, rtol=1e-9)


def test_what_the_controls_span_has_no_rank_ic():
    frame = with_ties(4).assign(twice=lambda f: 2 * f.a, mirror=lambda f: -f.y.where(f.s1 > -9))
    table = fwl.screen(frame, ["y", "b"], ["twice", "mirror"], controls="a + b", by="date")
    np.testing.assert_allclose(table.rank_ic, [np.nan, -1, np.nan, np.nan], rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"lags": 2}, {"horizon": 3}], ids=str)
def test_screen_averages_the_series_as_fama_macbeth_would(options):
    frame, model = with_ties(5, dates=24, stocks=40), {"controls": "a", "by": "date", "weights": "w"}
    row = fwl.screen(frame, "y2", "s3", level=0.9, **model, **options).iloc[0]
    series = fwl.screen_periods(frame, "y2", "s3", **model)
    assert (row.nobs, row.periods) == (series.nobs.sum(), (series.status == "ok").sum())
    assert row.fm_estimate == pytest.approx(series.slope.mean(), rel=1e-9)
    for name in ("ic", "rank_ic"):
        mean = fwl.fama_macbeth(f"{name} ~ 1", series, time="date", **options).tidy(0.9).iloc[0]
        ours = row[[name, f"{name}_statistic", f"{name}_low", f"{name}_high"]].to_numpy(float)
        np.testing.assert_allclose(ours, mean[["estimate", "statistic", "conf_low", "conf_high"]].to_numpy(float), 1e-9)


@pytest.mark.parametrize(
    ("kind", "order", "name", "transform"),
    [
        *((kind, "date", "effect", None) for kind in sources.KINDS),
        ("parquet", "date", "slopes", "winsorize"),
        ("parquet", "stock", "no constant", None),
        ("polars", "shuffled", "two effects", "normal_scores"),
        ("dask", "shuffled", "effect", "rank"),
    ],
)
def test_every_source(kind, order, name, transform, tmp_path, monkeypatch):
    frame, model = with_ties(6, order=order), MODELS[name][0] | {"by": "date", "weights": "w"}
    expected = fwl.screen_periods(frame, "y2", SIGNALS, transform=transform, **model)
    data = sources.build(kind, frame, tmp_path, monkeypatch)
    streamed = fwl.screen_periods(data, "y2", SIGNALS, transform=transform, **model)
    pd.testing.assert_frame_equal(streamed, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("transform", [None, "winsorize"])
def test_sets_of_signals_blocks_and_threads_do_not_matter(transform, small_blocks, monkeypatch):
    frame = with_ties(9).assign(**{f"t{j}": lambda f, j=j: np.sin(j * f.b) for j in range(1, 9)})
    names = [*SIGNALS, "country", *frame.filter(regex="^t")]
    model = MODELS["effect"][0] | {"by": "date", "transform": transform}
    expected = fwl.screen_periods(frame, "y", names, **model)
    monkeypatch.setattr("fwl.models.screen.ranks._HELD_VALUES", 1)
    pd.testing.assert_frame_equal(fwl.screen_periods(frame, "y", names, **model), expected, rtol=1e-9)
    small_blocks()
    pd.testing.assert_frame_equal(fwl.screen_periods(frame, "y", names, threads=3, **model), expected, rtol=1e-9)


def test_too_many_rows_to_gather_cost_only_the_rank_ic(tmp_path, monkeypatch):
    frame = with_ties(6)
    monkeypatch.setattr("fwl.models.screen.ranks._MOST_GATHERED_ROWS", 100)
    expected = fwl.screen(frame, "y", "s1", by="date")
    with pytest.warns(fwl.FwlWarning, match="rank_ic is NaN.*Sort the data"):
        table = fwl.screen(sources.build("parquet", frame, tmp_path, monkeypatch), "y", "s1", by="date")
    assert np.isnan(table.rank_ic[0]) and table.ic[0] == pytest.approx(expected.ic[0], rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_later_dates_change_no_earlier_row(seed):
    frame = with_ties(seed, dates=8, stocks=40)
    model = MODELS[["categories", "two effects"][seed % 2]][0] | {"transform": list(TRANSFORMS)[seed], "weights": "w"}
    last = frame.date.min() + np.random.default_rng(seed).integers(0, 7)
    frame.loc[frame.date > last, ["s0", "y"]] *= 1e6
    earlier = fwl.screen_periods(frame[frame.date <= last], ["y", "y2"], SIGNALS, by="date", **model)
    whole = fwl.screen_periods(frame, ["y", "y2"], SIGNALS, by="date", **model)
    pd.testing.assert_frame_equal(whole[: len(earlier)], earlier, rtol=1e-9, atol=1e-12)


def test_every_period_has_its_rows_and_says_why_one_is_empty():
    frame = with_ties(7, holes=False).assign(date=lambda f: f.date - f.date.min())
    frame.loc[frame.date == 4, "y"] = np.nan
    frame.loc[frame.date == 3, "y"] = 1.0
    frame.loc[frame.date == 1, "s0"] = 1.0
    table = fwl.screen_periods(frame, "y", ["s0", "s3", "country"], by="date", min_size=45).set_index("term")
    assert list(table.columns) == ["date", "outcome", "nobs", *FIGURES, "surviving_share", "status"]
    assert list(table.date) == list(np.repeat(range(5), 3))
    assert [status[:11] for status in table.status["s0"]] == ["ok", "constant", "ok", "the outcome", "no usable r"]
    assert table.status["s3"].iloc[0] == "fewer rows than min_size"
    assert "must be numeric" in table.status["country"].iloc[0]
    assert table[table.status != "ok"][["ic", "rank_ic"]].isna().all(axis=None)


def test_periods_keep_their_type_and_come_in_time_order():
    frame = with_ties(8)
    days = pd.Timestamp("2019-12-30", tz="Asia/Tokyo") + pd.to_timedelta(frame.date - frame.date.min(), "D")
    for dates in (days, days.dt.strftime("%m/%d/%Y")):
        table = fwl.screen_periods(frame.assign(date=dates), "y2", "s0", by="date")
        assert list(table.date) == list(dates.iloc[np.argsort(days.to_numpy())].unique())
    cells = fwl.screen_periods(frame, "y2", "s0", by=["date", "country"], rank_ic=False)
    assert list(cells.country[:4]) == ["jp", "uk", "us", "jp"] and "rank_ic" not in cells
    with pytest.warns(fwl.FwlWarning, match="sorted by their labels"):
        assert list(fwl.screen_periods(frame, "y", "s0", by="country").country) == ["jp", "uk", "us"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "by="),
        ({"by": "status"}, "Rename"),
        ({"transform": "ranks"}, "rank"),
        ({"rank_ic": "no"}, "True"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.screen_periods(panels.draw(0).assign(status=1), "y", "s0", **{"by": "date"} | options)
