"""One suite over every kind of source. Each agrees with the same frame in memory, whatever the partitioning."""

import pickle

import designs
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close, assert_covariance, assert_estimates, assert_same_fit

import fwl
from fwl.data.needs import Role
from fwl.data.sources.opening import column_names, open_source

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")


@pytest.fixture(params=sources.KINDS)
def kind(request):
    return request.param


@pytest.fixture
def streamed(kind, tmp_path, monkeypatch):
    return lambda frame, sizes=None: sources.build(kind, frame, tmp_path, monkeypatch, sizes)


@pytest.fixture
def panel():
    """Text ids, gaps, zero weights and singletons. The level 'a' of `late` and the first dates come last."""
    rng, rows = np.random.default_rng(1), 360
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in ("y", "x", "c", "z", "t")})
    frame["d"] = frame.z + rng.normal(size=rows)
    frame["firm"] = [f"f{i}" for i in rng.geometric(0.03, rows)]
    frame["region"] = [f"r{int(firm[1:]) % 9}" for firm in frame.firm]
    frame["date"] = pd.Timestamp("2024-03-01") - pd.to_timedelta(np.arange(rows) // 20, "D")
    frame["day"] = frame.date.dt.strftime("%d %b %Y")
    frame["seat"] = [f"s{i % 20}" for i in range(rows)]
    frame["year"] = rng.integers(2000, 2006, rows)
    frame["late"] = np.where(np.arange(rows) > rows - 12, "a", rng.choice(["m", "q"], rows))
    frame["w"], frame["n"] = rng.uniform(0.5, 2, rows) * (rng.random(rows) > 0.03), rng.integers(0, 4, rows)
    frame["y"] += frame.x + frame.d + frame.year % 3
    for name in ("y", "x", "firm"):
        frame.loc[rng.random(rows) < 0.03, name] = None
    return frame


def assert_agrees(fit, expected):
    assert fit._regression.design.sample.streamed
    assert list(fit.coef().index) == list(expected.coef().index)
    assert_same_fit(fit, expected)
    assert (fit.dropped_rows, fit.dropped_terms) == (expected.dropped_rows, expected.dropped_terms)
    assert_close([fit.rss, fit.r2], [expected.rss, expected.r2], 1e-10)
    assert_close(sources.to_pandas(fit.resid()), expected.resid(), 1e-10)


MODELS = {
    "no effects": ("y ~ x + c", {"vcov": "hc0"}),
    "two effects": ("y ~ x | firm + date", {"controls": "c", "vcov": "hc1"}),
    "nested in the cluster": ("y ~ x | firm + year", {"cluster": "region"}),
    "two-way clusters": ("y ~ x | region^year", {"cluster": ["firm", "date"], "vcov": "cr0"}),
    "weights": ("y ~ x | firm + year + date", {"weights": "w", "cluster": "firm"}),
    "frequency weights": ("y ~ x | firm + year", {"weights": "n", "weight_kind": "frequency", "vcov": "hc1"}),
    "singletons kept": ("y ~ x | firm", {"singletons": "keep"}),
    "late levels": ("y ~ late * x + C(year) + C(region, contr.sum)", {}),
    "transforms": ("np.exp(y / 9) ~ scale(x) + poly(c, 2) + center(z):I(late > 'b') + bs(t, knots=[0]) | year", {}),
    "filled gaps": ("y ~ scale(x.fillna(0)) + poly(c, 2, raw=True)", {}),
    "slopes": ("y ~ x | region[t] + year[c]", {"weights": "w", "cluster": "region"}),
    "slopes on few values": ("y ~ x | region[year] + late", {}),
    "instruments": ("y ~ x + [d ~ z + t] | firm", {"cluster": "date"}),
    "collinear": ("y ~ x + c + I(x + c) + year | year", {"vcov": "hc1"}),
    "Driscoll-Kraay": ("y ~ x | firm", {"vcov": fwl.DriscollKraay("date", lags=3)}),
    "a cell for each row": ("y ~ x + C(day):c + seat | seat + day", {"cluster": ["day", "seat^late"]}),
    "dates as text": ("y ~ x | day", {"vcov": fwl.DriscollKraay("day", lags=2)}),
}


@pytest.mark.parametrize("model", MODELS)
def test_models(model, panel, streamed):
    formula, options = MODELS[model]
    assert_agrees(fwl.regress(formula, streamed(panel), **options), fwl.regress(formula, panel, **options))


@pytest.mark.parametrize("seed", range(3))
def test_random_designs_against_the_oracle(seed, kind, streamed):
    design = designs.draw(seed + 10 * sources.KINDS.index(kind))
    data = streamed(design.frame, sources.uneven(len(design.frame), seed))
    fit, expected = design.fit(data, cluster="cl"), design.reference(needs=["cl"])
    assert_estimates(fit, expected)
    assert_covariance(fit, expected.cr1("cl"), expected.terms)


@pytest.mark.parametrize(("sizes", "threads"), [([48], 2), ([1] * 48, 3), ([0, 0, 5, 0, 20], 1), ([7] * 6, 64)])
def test_any_partitioning(sizes, threads, panel, streamed):
    frame = panel[:48].copy()
    frame.loc[:4, ["firm", "x", "late"]] = None  # a partition with no usable row, nor any value to tell a type by
    fit = fwl.regress("y ~ x + late | region", streamed(frame, sizes), cluster="firm", threads=threads)
    assert_agrees(fit, fwl.regress("y ~ x + late | region", frame, cluster="firm"))


def test_declared_order_of_categories(panel, streamed, kind):
    if kind in ("polars", "duckdb"):
        pytest.skip("These engines drop the order on the way in.")
    panel["late"] = pd.Categorical(panel.late, ["q", "unused", "a", "m"], ordered=True)
    panel["firm"] = panel.firm.astype("category")
    assert_agrees(fwl.regress("y ~ late | firm", streamed(panel)), fwl.regress("y ~ late | firm", panel))


def test_later_questions(panel, streamed):
    fit, expected = (fwl.regress("y ~ x + c | firm + year", data) for data in (streamed(panel), panel))
    for options in ({"vcov": fwl.DriscollKraay("day")}, {"cluster": ["region", "day"]}, {"vcov": "hc1"}):
        assert_same_fit(fit.with_vcov(**options), expected.with_vcov(**options))
    assert_close(sources.to_pandas(fit.fitted()), expected.fitted(), 1e-10)
    assert_close(fit.test("x = c").statistic, expected.test("x = c").statistic, 1e-10)
    pd.testing.assert_series_equal(fit.fixef()["year"], expected.fixef()["year"], rtol=0, atol=1e-9)
    assert_close(sources.to_pandas(fit.predict(streamed(panel[:99]))), expected.predict(panel[:99]), 1e-9)
    drawn = [one.with_vcov(cluster="region").wild_bootstrap("x", seed=0).conf_int for one in (fit, expected)]
    assert_close(*drawn, 1e-6)


def test_a_later_cluster_must_be_complete(panel, streamed):
    with pytest.raises(fwl.FwlError, match="'firm' is missing in some rows"):
        fwl.regress("y ~ x", streamed(panel)).with_vcov(cluster="firm")


def test_what_needs_all_rows_refuses_and_says_how_to_load(panel, streamed):
    data = streamed(panel)
    fit = fwl.regress("y ~ x | firm", data)
    for ask in (
        fit.leverage,
        lambda: fit.with_vcov("hc2"),
        lambda: fit.with_vcov("hc3"),
        lambda: fit.with_vcov("cr2", "region"),
        lambda: fit.with_vcov("cr3", "region"),
        lambda: fit.with_vcov(fwl.NeweyWest("date", unit="firm")),
        lambda: fwl.regress("y ~ bs(x, df=4)", data),
    ):
        with pytest.raises(fwl.FwlError, match=r"needs all rows in memory.*Load it with"):
            ask()
    with pytest.raises(fwl.FwlError, match="may depend on other rows"):
        fwl.regress("y ~ I(x - x.mean())", data)


def test_bad_data_is_named(panel, streamed, kind):
    panel.loc[250, "w"] = -1
    data = streamed(panel.fillna({"y": 0, "x": 0}), [100, 100, 160])
    place = "position 50 of partition 2" if kind == "dask" else "position 250"
    with pytest.raises(fwl.FwlError, match=f"'w' is -1 at {place}"):
        fwl.regress("y ~ x", data, weights="w")
    with pytest.raises(fwl.FwlError, match=r"no column 'regoin'\. Did you mean 'region'"):
        fwl.regress("y ~ x | regoin", data)
    with pytest.raises(fwl.FwlError, match="'late' must be numeric"):
        fwl.regress("late ~ x", data)
    with pytest.raises(fwl.FwlError, match="no rows"):
        fwl.regress("y ~ x | firm", streamed(panel[:0], [0, 0]))


def test_a_pickled_fit_keeps_its_numbers_and_no_rows(panel, streamed, kind):
    panel["private"] = "not for the pickle"
    fit = fwl.regress("y ~ scale(x) | firm + year", streamed(panel), cluster="region")
    saved = pickle.dumps(fit)
    assert b"not for the pickle" not in saved and panel.y[100].tobytes() not in saved
    copy = pickle.loads(saved)
    assert str(copy.summary()) == str(fit.summary())
    if kind in ("polars", "duckdb", "dask"):
        with pytest.raises(fwl.FwlError, match="saved without"):
            copy.resid()
    else:
        assert_close(copy.resid(), fit.resid(), 1e-14)


def test_frames_and_batches(panel, streamed, kind):
    data, needs = streamed(panel), {"c": Role.NUMBER}
    assert column_names(data, needs)[: panel.shape[1]] == list(panel)
    source = open_source(data, needs)

    def compute(position, table):
        values = np.asarray(table.column("c"))
        return {"twice": 2 * values, "gaps": np.where(values > 0, values, np.nan), "unasked": values}

    expected = pd.DataFrame({"gaps": panel.c.where(panel.c > 0), "twice": 2 * panel.c})
    frame = source.frame(compute, ["gaps", "twice"], needs, 2)
    library = {"polars": "polars", "duckdb": "pyarrow", "dask": "dask"}.get(kind, "pandas")
    assert type(frame).__module__.split(".")[0] == library
    pd.testing.assert_frame_equal(sources.to_pandas(frame), expected, rtol=1e-9, atol=1e-12)
    batches = [batch["twice"] for batch in source.batches(compute, needs, 2)]
    assert len(batches) > 1
    np.testing.assert_array_equal(np.concatenate(batches), expected.twice)
