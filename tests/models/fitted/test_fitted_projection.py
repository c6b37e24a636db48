"""`Projection.fit` and `FittedProjection.transform`."""

import datetime
import decimal
import gc
import pickle
import weakref

import frames
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sources
from checks import assert_close

import fwl

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")

SIGNALS = ["a", "b"]
MODELS = [
    {},
    {"controls": "0 + g + x"},
    {"controls": "x * C(g, contr.sum) + z:C(t)"},
    {"controls": "x + twice_x", "absorb": "g + t"},
    {"controls": "x", "absorb": "h + k + region"},
    {"controls": "x", "absorb": "h[t] + g"},
    {"absorb": "g[[t, z]] + k"},
    {"controls": "poly(x, 2) + scale(np.log(z)) + winsorize(w, 0.1) + poly(t, 2, raw=True)"},
    {"controls": "bs(x, df=5) + cr(z, df=3, constraints='center') + cc(w, df=3)"},
    {"controls": "i(t, x, ref=1, bin=(None, 4)) + C(z > 6) + x.fillna(0).clip(lower=0)", "absorb": "g^I(date.dt.day)"},
]
SETTINGS = [
    ({"by": "date", "weights": "w"}, {"standardize": True, "proportion": 0.5}),
    ({"by": "date", "fit_on": "inside"}, {"transform": "scale"}),
    ({"fit_on": "inside"}, {"transform": "winsorize(0, 0.1)"}),
]


@pytest.mark.parametrize(("setting", "options"), SETTINGS)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_repeats_residualize_before_and_after_saving(panel, reloaded, model, setting, options):
    projection = fwl.Projection(panel, **model, **setting)
    expected, fitted = projection.residualize(SIGNALS, **options), projection.fit(SIGNALS, **options)
    assert_close(fitted.transform(panel), expected)
    assert_close(reloaded(fitted).transform(panel), expected)


def by_least_squares(data, training, signal, controls, effects):
    """Residuals by least squares with every dummy, and NaN in the rows that the training rows do not span."""
    design = np.column_stack([np.ones(len(data)), data[controls], oracle.dummies(data, effects)])
    out = np.full(len(data), np.nan)
    for rows in data.groupby("date").indices.values():
        used = rows[training[rows] & np.isfinite(data[signal].to_numpy()[rows])]
        roots = np.sqrt(data.w.to_numpy()[used])
        inverse = np.linalg.pinv(design[used] * roots[:, None], rcond=1e-10)
        residuals = data[signal].to_numpy()[rows] - design[rows] @ inverse @ (data[signal].to_numpy()[used] * roots)
        off = design[rows] - design[rows] @ inverse @ (design[used] * roots[:, None])
        out[rows] = np.where(np.abs(off).max(axis=1) < 1e-7, residuals, np.nan)
    return out


@pytest.mark.parametrize("effects", [["h"], ["h", "k"], ["h", "region", "k"], ["h[t]"], ["h[t]", "k"]], ids=str)
def test_new_rows_against_least_squares(either_way, effects):
    rng, rows = np.random.default_rng(len(str(effects))), 500
    data = pd.DataFrame({name: rng.normal(size=rows) for name in ("a", "b", "x")})
    data["date"], data["h"], data["t"] = (rng.integers(0, levels, rows) for levels in (2, 40, 3))
    training = np.arange(rows) < 300
    stray = ~training & (rng.random(rows) < 0.2)
    data["k"] = (data.h // 20 + stray) % 2 * 5 + rng.integers(0, 5, rows)  # two sets that only new rows link
    data["region"] = data.h // 7 + (~training & (rng.random(rows) < 0.1))
    data["tied"] = np.where(data.date == 0, 3 * data.x + (~training & (rng.random(rows) < 0.1)), rng.normal(size=rows))
    data["w"] = rng.random(rows) + 0.2
    data.loc[rng.random(rows) < 0.2, "b"] = np.nan
    model = {"controls": ["x", "tied"], "absorb": " + ".join(effects), "by": "date", "weights": "w"}
    found = fwl.Projection(data[training], **model).fit(SIGNALS).transform(data.drop(columns="w"))
    for signal in SIGNALS:
        expected = by_least_squares(data, training, signal, ["x", "tied"], effects)
        assert 0.05 < np.isnan(expected[~training]).mean() < 0.9
        assert_close(found[signal], expected)


def test_large_groups_blocks_and_threads(panel, small_blocks, monkeypatch):
    model = {"controls": "x + z + g", "by": "date", "weights": "w"}
    expected = fwl.residualize(panel, SIGNALS, **model)
    small_blocks()
    monkeypatch.setattr("fwl.models.fitted.apply._MOST_BLOCK_ROWS", 70)
    monkeypatch.setattr("fwl.models.fitted.apply._TILE_ROWS", 16)
    fitted = fwl.Projection(panel, **model).fit(SIGNALS)
    assert_close(fitted.transform(panel, threads=3), expected)
    assert_close(fitted.transform(panel.sort_values("date"), threads=3).sort_index(), expected)


def test_large_offsets_leave_fitted_rows_identified(panel):
    data = panel.assign(seconds=1.7e9 + panel.t, tied=panel.t * 0.3)
    projection = fwl.Projection(data, controls="tied + x", absorb="g[seconds]")
    assert_close(projection.fit("a").transform(data), projection.residualize("a"), 1e-6)


@pytest.mark.parametrize("kind", frames.KINDS)
def test_every_kind_of_frame(panel, kind, tmp_path):
    model = {"controls": "x + scale(z) + g", "absorb": "t", "by": "date"}
    data = frames.KINDS[kind](pa.Table.from_pandas(panel), tmp_path)
    found, expected = (
        fwl.Projection(panel, **model).fit(SIGNALS).transform(data),
        fwl.residualize(data, SIGNALS, **model),
    )
    assert type(found) is type(expected)
    assert_close(pd.DataFrame(sources.to_pandas(found)), pd.DataFrame(sources.to_pandas(expected)))


@pytest.mark.parametrize(("kind", "controls"), [("parquet", "x + twice_x + winsorize(z, 0.1)"), ("dask", "x")])
def test_streamed(panel, kind, controls, tmp_path, monkeypatch):
    panel = panel.sort_values("date", ignore_index=True)
    model = {"controls": controls, "absorb": "t", "by": "date"}
    expected = fwl.residualize(panel, SIGNALS, **model, transform="winsorize")
    sizes = [0, int((panel.date == panel.date[0]).sum()), 50]
    data = sources.build(kind, panel, tmp_path, monkeypatch, sizes)
    fitted = fwl.Projection(data, **model).fit(SIGNALS, transform="winsorize")
    assert_close(sources.to_pandas(fitted.transform(data)), expected)
    assert_close(np.concatenate([batch["b"] for batch in fitted.batches(data, "b")]), expected.b)
    new = sources.build(kind, panel.assign(t=panel.t.replace(5, 6)), tmp_path, monkeypatch, sizes)
    with pytest.warns(fwl.FwlWarning, match=f"{((panel.t == 5) & panel.x.notna()).sum()} have a level of 'date\\^t'"):
        fitted.transform(new)


def test_counts_what_it_does_not_identify(panel):
    fitted = fwl.Projection(panel, controls="x + twice_x + g", absorb="t", by="date").fit("a")
    new = panel.iloc[10:22].reset_index(drop=True)
    new.loc[[0, 1, 2], "date"] = pd.Timestamp("2030-01-01")
    new.loc[[2, 3, 4], "g"] = "new"
    new.loc[5, "twice_x"] = 100
    new.loc[6, "g"], new.loc[7, "x"], new.loc[8, "a"] = None, np.inf, np.nan  # these lack a value, and do not count
    with pytest.warns(fwl.FwlWarning) as caught:
        found = fitted.transform(new)
    assert found.a.isna().tolist() == [True] * 9 + [False] * 3
    (message,) = (str(one.message) for one in caught)
    assert (
        "3 have a level of 'date' that it has not seen; 2 have a level of 'g' that it has not seen; 1 have" in message
    )


@pytest.mark.filterwarnings("error")
def test_a_row_alone_gets_what_it_gets_among_others(panel):
    panel = panel.dropna().set_axis(panel.dropna().index * 2)
    fitted = fwl.Projection(panel, controls="bs(x, df=4) + scale(z) + g", where="t > 0").fit(SIGNALS, standardize=True)
    found = fitted.transform(panel)
    assert found.notna().all().all()
    pd.testing.assert_frame_equal(fitted.transform(panel.iloc[[7]]), found.iloc[[7]])
    assert fitted.transform(panel.iloc[:0]).shape == (0, 2)
    assert fitted.transform(panel.iloc[:2].assign(z=None)).isna().all().all()
    assert (fitted.columns, sorted(fitted.inputs)) == (SIGNALS, ["g", "x", "z"])
    pd.testing.assert_frame_equal(fitted.transform(panel.drop(columns="a"), "b"), found[["b"]])


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03"])
SAME_IDS = [
    ([1, 2, 3], [1.0, 2.0, 3.0]),
    ([1.0, 2.0, 3.0], np.array([1, 2, 3], np.uint8)),
    ([1, 2, 3], ["1", "2", "3"]),
    (["1", "2", "3"], [1.0, 2.0, 3.0]),
    ([1, 2, 3], pd.Categorical([1, 2, 3], [3, 9, 2, 1])),
    (pd.Categorical(["a", "b", "c"], ["z", "c", "b", "a"]), ["a", "b", "c"]),
    (["a", "b", "c"], pd.Categorical(["a", "b", "c"], ["z", "c", "b", "a"])),
    ([0.1, 0.2, 0.3], np.array([0.1, 0.2, 0.3], np.float32)),
    ([-(2**62), 5, 2**62], [-(2**62), 5, 2**62]),
    (np.array([1, 2, 2**63 + 1], np.uint64), np.array([1, 2, 2**63 + 1], np.uint64)),
    ([True, False, False], [1, 0, 0]),
    (["True", "False", "False"], ["TRUE", "FALSE", "FALSE"]),
    (list(map(decimal.Decimal, ["0.10", "2.50", "3.00"])), [0.1, 2.5, 3.0]),
    (DAYS.as_unit("ns"), DAYS.as_unit("s")),
    (DAYS, DAYS.date),
    (DAYS.date, DAYS.astype(str)),
    (DAYS.astype(str), DAYS.strftime("%Y-%m-%d %H:%M:%S")),
    (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), DAYS.tz_localize("UTC")),
    ((DAYS - DAYS[0]).as_unit("s"), (DAYS - DAYS[0]).as_unit("ns")),
    *(
        (ids, ids)
        for ids in (
            [b"a", b"\xff", b""],
            [datetime.time(h) for h in (1, 2, 3)],
            list(map(decimal.Decimal, ["1.5", "2", "3"])),
        )
    ),
]
OTHER_IDS = [
    (["007", "8", "9"], [7, 8, 9]),
    (["007", "8", "9"], ["7", "8", "9"]),
    (["1.1", "1.10", "2"], [1.1, 1.1, 2]),
    ([7, 8, 9], ["7.0", "8.0", "9.0"]),
    (["a", "b", "c"], [0, 1, 2]),
    ([2**53, 2**53 + 1, 5], [2.0**53, 2.0**53, 5.0]),
    ([2**24 + 1, 4, 5], np.array([2**24 + 1, 4, 5], np.float32)),
    (np.array([0.1, 0.2, 0.3], np.float32), [0.1, 0.2, 0.3]),
    (DAYS, [20240101, 20240102, 20240103]),
]


def with_ids(ids):
    return pd.DataFrame({"id": pd.Series(ids).repeat(2).array, "a": [1.0, 2, 4, 8, 16, 32]})


@pytest.mark.parametrize(("old", "new"), SAME_IDS)
def test_ids_in_another_type_are_matched(reloaded, old, new):
    projection = fwl.Projection(with_ids(old), absorb="id")
    for fitted in (projection.fit("a"), reloaded(projection.fit("a"))):
        assert_close(fitted.transform(with_ids(new)), projection.residualize("a"))


@pytest.mark.parametrize(("old", "new"), OTHER_IDS)
def test_ids_that_cannot_be_matched_are_refused(reloaded, old, new):
    fitted = reloaded(fwl.Projection(with_ids(old), absorb="id").fit("a"))
    with pytest.raises(fwl.FwlError, match="'id' has another type here than in the fit"):
        fitted.transform(with_ids(new))


@pytest.mark.parametrize("model", [MODELS[3], MODELS[4], MODELS[5], {"controls": "x + z", "by": "date"}], ids=str)
def test_holds_no_rows(panel, model, tmp_path):
    data = panel.assign(g=pd.Categorical(panel.g, [*"pqrs", "never used"]), secret="top secret")
    data = data.loc[data.dropna().groupby("h").filter(lambda rows: len(rows) > 2).index]
    values = data[["a", "b", "x", "z", "w"]].to_numpy().ravel()
    fitted, alive = fwl.Projection(data, **model, weights="w").fit(SIGNALS), weakref.ref(data)
    fitted.transform(data)
    fitted.save(tmp_path / "fit.fwl")
    del data
    gc.collect()
    assert alive() is None
    for content in (pickle.dumps(fitted), (tmp_path / "fit.fwl").read_bytes()):
        assert b"top secret" not in content
        assert b"never used" not in content
        for shift in range(8):
            held = np.frombuffer(content, np.float64, (len(content) - shift) // 8, shift)
            held = np.sort(np.abs(held[np.isfinite(held)]))
            nearest = held[np.minimum(held.searchsorted(np.abs(values) * (1 - 1e-12)), len(held) - 1)]
            assert not np.isclose(nearest, np.abs(values), rtol=1e-11, atol=0).any()


def test_dates_as_text_in_another_spelling():
    fitted = fwl.Projection(with_ids(["13/01/2024", "01/02/2024", "14/01/2024"]), absorb="id").fit("a")
    for other in ("2024-01-13", "01/13/2024", "13 Jan 2024"):
        with pytest.raises(fwl.FwlError, match=f"spells a date as '{other}' here, and as '13/01/2024' in the fit"):
            fitted.transform(with_ids([other] * 3))
    found = fitted.transform(with_ids(["13/01/2024", "02/01/2024", "15/01/2024"]))
    assert found.a.isna().tolist() == [False] * 2 + [True] * 4


def test_a_group_without_a_result_leaves_nothing(panel):
    lone = panel.dropna().iloc[[0]].assign(date=pd.Timestamp("2030-01-01"))
    fitted = fwl.Projection(pd.concat([panel, lone]), controls="x + twice_x + z", by="date").fit("a")
    record = fitted._applier.record
    group = record.levels[record.by][0].argmax()
    sums = [record.signals[0].fitted, *(one for checks in record.checks for check in checks for one in check)]
    assert len(sums) == 3
    assert not any(coefficients[group] for one in sums for coefficients in one.values())


def test_a_category_that_the_effect_spans_takes_one_check(panel):
    fitted = fwl.Projection(panel, controls="C(region) + z", absorb="h").fit("a")
    assert [len(checks) for checks in fitted._applier.record.checks] == [1]
    assert fitted.transform(panel).a.notna().all()
    assert fitted.transform(panel.assign(region=(panel.region + 1) % 7)).a.isna().all()


def test_code_refuses_a_column_of_another_type(panel, reloaded):
    fitted = reloaded(fwl.Projection(panel, controls="I(t == 1) + I(g == 'p')").fit("a"))
    for name, other in (("t", panel.t.astype(str)), ("g", panel.t)):
        with pytest.raises(fwl.FwlError, match=f"'{name}' has another type here than in the fit"):
            fitted.transform(panel.assign(**{name: other}))
    assert fitted.transform(panel.assign(g=np.nan)).a.isna().all()


def test_a_csv_keeps_the_spelling_of_ids_that_were_text(reloaded, tmp_path):
    fitted = reloaded(fwl.Projection(with_ids(["1.1", "1.10", "A"]), absorb="id").fit("a"))
    (tmp_path / "new.csv").write_text("id,a\n1.10,10\n1.100,10\n")
    assert_close(fitted.transform(tmp_path / "new.csv")["a"], [4, np.nan])


@pytest.mark.parametrize("controls", ["C(moment.dt.hour)", "I(moment > '2024-01-02')", "I(code == '07')"])
def test_code_means_the_same_in_another_zone_or_kind_of_file(panel, reloaded, controls, tmp_path):
    moments = (panel.date + pd.to_timedelta(4 * panel.t, "h")).dt.tz_localize("Asia/Tokyo")
    data = panel.assign(moment=moments, code=np.where(panel.inside, "07", "7"))
    fitted = reloaded(fwl.Projection(data, controls=controls).fit(["a"]))
    expected = fwl.residualize(data, ["a"], controls=controls).a
    data.to_csv(tmp_path / "new.csv", index=False)
    as_text = data.assign(moment=moments.astype(str))
    as_text.to_parquet(tmp_path / "new.parquet")
    categories = pl.from_pandas(as_text).cast({"code": pl.Categorical, "moment": pl.Categorical})
    in_utc = data.assign(moment=moments.dt.tz_convert("UTC"))
    for new in (tmp_path / "new.csv", tmp_path / "new.parquet", categories, in_utc):
        assert_close(fitted.transform(new)["a"], expected)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_fit_on_dates_as_text_serves_dates(panel, reloaded, suffix, tmp_path):
    path, as_text = tmp_path / f"old{suffix}", panel.assign(date=panel.date.astype(str))
    (as_text.to_csv if suffix == ".csv" else as_text.to_parquet)(path, index=False)
    fitted = reloaded(fwl.Projection(path, controls="I(date.dt.day) + x").fit("a"))
    assert_close(fitted.transform(panel), fwl.residualize(panel, ["a"], controls="I(date.dt.day) + x"))
    with pytest.raises(fwl.FwlError, match="in the zone Asia/Tokyo here, and dates or times there"):
        fitted.transform(panel.assign(date=panel.date.dt.tz_localize("Asia/Tokyo")))


@pytest.mark.filterwarnings("error::DeprecationWarning", "error::FutureWarning")
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_code_on_dates_does_not_follow_the_release_of_pandas(panel, reloaded, zone):
    data = panel.assign(date=panel.date.dt.tz_localize(zone))
    expected = fwl.residualize(panel.assign(second=panel.date == "2024-01-02"), ["a"], controls="second")
    for code in ("date.isin(['2024-01-02', '2030-01-01'])", "I(date.dt.dayofweek == 1)", "I(date.dt.dayofyear == 2)"):
        assert_close(reloaded(fwl.Projection(data, controls=code).fit("a")).transform(data), expected)


def test_code_that_compares_categories_needs_their_order(panel, reloaded):
    data = panel.assign(g=pd.Categorical(panel.g, list("srqp"), ordered=True))
    fitted = reloaded(fwl.Projection(data, controls="I(g > 'q')").fit("a"))
    assert_close(fitted.transform(data), fwl.residualize(data, ["a"], controls="I(g == 'p')"))
    for other in (panel, panel.astype({"g": "category"})):
        with pytest.raises(fwl.FwlError, match="the order s < r < q < p there"):
            fitted.transform(other)
    unordered = fwl.Projection(data, controls="I((g == 'p') * (z > 6))").fit("a")
    assert_close(unordered.transform(panel), unordered.transform(data))


def test_size_does_not_grow_with_the_rows(panel):
    sizes = [
        len(pickle.dumps(fwl.Projection(data, controls="winsorize(z)", absorb="h").fit("a", transform="winsorize")))
        for data in (panel, pd.concat([panel] * 20))
    ]
    assert sizes[1] < sizes[0] + 10


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        ({}, {"transform": "rank"}, "holds no rows"),
        ({"controls": "normal_scores(x)"}, {}, "holds no rows"),
        ({"controls": "I(x - x.mean())"}, {}, "may depend on other rows"),
        ({"controls": "x", "window": 50, "time": "z"}, {}, "every row has a fit of its own"),
        ({}, {"columns": np.zeros(400)}, "takes the names of columns"),
        ({}, {"columns": "g"}, "must be numeric"),
    ],
)
def test_refusals_of_fit(panel, model, options, reason):
    with pytest.raises(fwl.FwlError, match=reason):
        fwl.Projection(panel, **model).fit(**{"columns": "a"} | options)


def test_refusals_of_transform(panel):
    fitted = fwl.Projection(panel, controls="x").fit("a")
    with pytest.raises(fwl.FwlError, match="no column 'x'"):
        fitted.transform(panel.drop(columns="x"))
    with pytest.raises(fwl.FwlError, match="'x' must be numeric"):
        fitted.transform(panel.assign(x=panel.g))
    with pytest.raises(fwl.FwlError, match="no fitted column 'b'"):
        fitted.transform(panel, "b")
    with pytest.raises(fwl.FwlError, match="comes from"):
        fwl.FittedProjection("fit.fwl")
