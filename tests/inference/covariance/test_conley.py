"""Conley errors against sums over all pairs, and against fixest."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sources
from checks import assert_close, assert_matrix

import fwl
from fwl.inference.covariance.neighbours import Neighbours

FREEZER = runpy.run_path(str(Path(__file__).with_name("freeze_conley.py")))
RADIUS_KM = 6371.0088
KERNELS = ["bartlett", "uniform"]
CONLEY = fwl.Conley("lat", "lon", 150)


def pair_weights(lat, lon, cutoff_km, kernel):
    lat, lon = np.radians(np.asarray(lat)), np.radians(np.asarray(lon))
    across = np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon - lon[:, None]) / 2) ** 2
    km = 2 * RADIUS_KM * np.arcsin(np.sqrt(np.minimum(np.sin((lat - lat[:, None]) / 2) ** 2 + across, 1)))
    return np.maximum(1 - km / cutoff_km, 0) if kernel == "bartlett" else 1.0 * (km <= cutoff_km)


def brute_force(frame, pairs, *, weights=None, absorb=None, instruments=None):
    """The covariance of the slopes on x and z, with every dummy and every pair written out."""
    root = np.sqrt(np.ones(len(frame)) if weights is None else frame[weights].to_numpy())[:, None]
    dummies = np.ones((len(frame), 1)) if absorb is None else pd.get_dummies(frame[absorb]).to_numpy(float)
    x, z = (root * np.column_stack([frame[names], dummies]) for names in (["x", "z"], instruments or ["x", "z"]))
    y = root[:, 0] * frame.y.to_numpy()
    influence = np.linalg.pinv(z @ np.linalg.pinv(z) @ x)
    scores = influence[:2] * (y - x @ (influence @ y))
    return scores @ pairs @ scores.T * len(frame) / (len(frame) - x.shape[1])


def slopes_vcov(fit):
    return fit.vcov().loc[["x", "z"], ["x", "z"]]


def survey(units=150, periods=4, seed=0):
    """A shuffled panel with gaps, in which some units share a place and some move."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * periods), periods)
    place = np.where((unit % 10 == 0) & (year > 1), unit + 5, unit) % (units - 20)
    frame = pd.DataFrame({"unit": unit, "year": 2000 + year, "g": rng.integers(12, size=len(unit))})
    frame["lat"], frame["lon"] = rng.uniform(35, 48, units)[place], rng.uniform(-10, 10, units)[place]
    frame[["y", "x", "z", "i", "j"]] = rng.normal(size=(len(unit), 5))
    frame["x"] += frame.i + frame.j
    return frame.assign(w=rng.integers(1, 4, len(unit))).sample(frac=0.9, random_state=seed, ignore_index=True)


REGIONS = {
    "north pole": ((87, 90), (-180, 180), 120),
    "south pole": ((-90, -89.5), (0, 360), 70),
    "date line": ((-20, -15), (177, 183), 90),
    "Greenwich": ((50, 54), (-3, 3), 250),
    "one street": ((40, 40.002), (-74, -73.998), 0.1),
    "one parallel": ((60, 60), (-180, 180), 800),
    "one meridian": ((-90, 90), (30, 30), 1270),
    "globe": ((-90, 90), (-180, 180), 3000),
    "most of the globe": ((-90, 90), (0, 360), 17_000),
    "sparse": ((-90, 90), (-180, 180), 30),
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("size", [3, 40, 700])
def test_the_index_finds_every_pair_once(region, kernel, size, monkeypatch):
    monkeypatch.setattr("fwl.inference.covariance.neighbours._PAIRS_AT_ONCE", 5000)
    latitudes, longitudes, km = REGIONS[region]
    rng = np.random.default_rng(size)
    lat, lon = rng.uniform(*latitudes, size), rng.uniform(*longitudes, size)
    lat[:2], lon[-2:] = latitudes, longitudes
    lon = np.where((lon > 180) & (rng.random(size) < 0.5), lon - 360, lon)
    values = np.column_stack([np.arange(size), rng.normal(size=(size, 4))])
    index = Neighbours(lat, lon, np.zeros(size, int), km / RADIUS_KM)
    own, near = index.sums([values], uniform=kernel == "uniform", threads=2)
    expected = (pair_weights(lat, lon, km, kernel) @ values)[own[0].astype(int)]
    assert_close(near[0], expected[:, 0], 1e-10)
    assert_close(near[1:], expected[:, 1:].T, 1e-10 if km > 1 else 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x + z | g", {"absorb": "g", "weights": "w"}),
        ("y ~ z + [x ~ i + j] | g", {"absorb": "g", "instruments": ["z", "i", "j"]}),
    ],
)
def test_it_is_the_sum_over_all_pairs(formula, options, kernel):
    frame = survey()
    fit = fwl.regress(formula, frame, weights=options.get("weights"), vcov=fwl.Conley("lat", "lon", 150, kernel))
    pairs = pair_weights(frame.lat, frame.lon, 150, kernel)
    assert_matrix(slopes_vcov(fit), brute_force(frame, pairs, **options), 1e-10)


@pytest.mark.parametrize("unit", ["unit", None])
@pytest.mark.parametrize("lags", [None, 0, 2, 5, 6, 10**9])
def test_a_panel_is_spatial_within_a_period_and_serial_within_a_unit(unit, lags):
    frame = survey(100, 6)
    fit = fwl.regress("y ~ x + z", frame, vcov=fwl.Conley("lat", "lon", 150, time="year", unit=unit, lags=lags))
    years, ids = frame.year.to_numpy(), frame[unit or "lat"].to_numpy()
    apart = np.abs(years - years[:, None])
    serial = np.maximum(1 - apart / (np.inf if lags is None else lags + 1), 0) * (ids == ids[:, None])
    pairs = np.where(apart == 0, pair_weights(frame.lat, frame.lon, 150, "bartlett"), serial)
    assert_matrix(slopes_vcov(fit), brute_force(frame, pairs), 1e-10)


@pytest.mark.parametrize("case", json.loads(FREEZER["FROZEN"].read_text()), ids=lambda case: case["model"])
def test_the_uniform_kernel_is_fixests(case):
    formula, weights, _ = FREEZER["MODELS"][case["model"]]
    conley = fwl.Conley("lat", "lon", case["cutoff_km"], kernel="uniform")
    errors = fwl.regress(formula, FREEZER["places"](), weights=weights, vcov=conley).se()
    np.testing.assert_allclose(errors, case["se"], rtol=0.005)


def test_places_exactly_a_cutoff_apart_are_neighbours():
    frame = survey().assign(lat=lambda d: 10.0 + d.unit % 60, lon=20.0)
    degree = RADIUS_KM * np.pi / 180
    exact, wider = (fwl.Conley("lat", "lon", km, "uniform") for km in (degree, 1.01 * degree))
    assert_close(fwl.regress("y ~ x", frame, vcov=exact).se(), fwl.regress("y ~ x", frame, vcov=wider).se())


def test_towns_far_apart_are_clusters_with_their_degrees_of_freedom():
    frame = survey().assign(g=lambda d: np.minimum(d.g, 8))
    frame = frame.assign(lat=5 * frame.g + frame.lat / 100)
    fit = fwl.regress("y ~ x + z", frame.assign(lon=frame.lon / 100), vcov=fwl.Conley("lat", "lon", 100, "uniform"))
    assert_matrix(fit.vcov(), fit.with_vcov("cr0", "g").vcov() * fit.nobs / fit.df_resid)
    assert_close(fit.df(), fit.with_vcov(cluster="g").df())


def test_frequency_weights_are_repeated_rows():
    frame = survey()
    fit = fwl.regress("y ~ x + z", frame, weights="w", weight_kind="frequency", vcov=CONLEY)
    repeated = fwl.regress("y ~ x + z", frame.loc[frame.index.repeat(frame.w)], vcov=CONLEY)
    assert_close(fit.tidy().iloc[:, 1:], repeated.tidy().iloc[:, 1:])


@pytest.mark.parametrize("kind", ["parquet", "duckdb", "dask"])
@pytest.mark.parametrize("options", [{}, {"time": "year", "unit": "unit", "lags": 2}], ids=["pooled", "panel"])
def test_streamed_data_gives_the_same(kind, options, tmp_path, monkeypatch):
    frame, conley = survey(), fwl.Conley("lat", "lon", 150, **options)
    expected = fwl.regress("y ~ x + lat | g", frame, vcov=conley).tidy().iloc[:, 1:]
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 200, 1])
    for fit in (
        fwl.regress("y ~ x + lat | g", data, vcov=conley),
        fwl.regress("y ~ x + lat | g", data).with_vcov(conley),
    ):
        assert_close(fit.tidy().iloc[:, 1:], expected)


def test_frames_files_and_pickles_give_the_same(tmp_path):
    frame = survey()
    frame.loc[3, "lat"] = np.nan
    fit = fwl.regress("y ~ x + z", frame, vcov=CONLEY)
    frame.to_csv(tmp_path / "point.csv", index=False)
    frame.to_csv(tmp_path / "comma.csv", index=False, sep=";", decimal=",")
    polars = pl.from_pandas(frame)
    for data in (polars, polars.to_arrow(), frame.astype({"lon": "category"}), *tmp_path.iterdir()):
        assert_close(fwl.regress("y ~ x + z", data, vcov=CONLEY).se(), fit.se())
    assert_close(pickle.loads(pickle.dumps(fit)).test("x, z").pvalue, fit.test("x, z").pvalue)


def test_rows_without_coordinates_are_treated_as_rows_without_a_cluster():
    frame = survey()
    frame.loc[:4, "lon"] = np.nan
    fit = fwl.regress("y ~ x", frame, vcov=CONLEY)
    assert_close(fit.tidy().iloc[:, 1:], fwl.regress("y ~ x", frame.dropna(), vcov=CONLEY).tidy().iloc[:, 1:])
    with pytest.raises(fwl.FwlError, match="'lon' is missing in some rows"):
        fwl.regress("y ~ x", frame).with_vcov(CONLEY)


def test_it_serves_tests_analyses_and_screens():
    frame = survey()
    fit = fwl.regress("y ~ x + z | g", frame, vcov=CONLEY)
    slopes, joint = fit.coef().to_numpy(), fit.test("x, z")
    wald = slopes @ np.linalg.solve(fit.vcov(), slopes)
    assert_close(joint.statistic, wald / 2 * joint.df_den / (joint.df_den + 1))
    assert_close(fit.f_test("z").pvalue, fit.pvalue()["z"])
    screened = fwl.screen(frame, "y", ["x"], controls="z", absorb="g", vcov=CONLEY)
    assert_close(screened[["std_error", "p_value"]].iloc[0], [fit.se()["x"], fit.pvalue()["x"]])
    iv = fwl.regress("y ~ [x ~ i + j]", frame, vcov=CONLEY)
    reduced = fwl.regress("y ~ i + j", frame, vcov=CONLEY)
    assert_close(iv.anderson_rubin().pvalue, reduced.test("i, j").pvalue)
    assert "Conley (150 km, bartlett kernel)" in iv.overid().method


def test_a_cutoff_that_leaves_about_one_area_gives_no_test():
    with pytest.warns(fwl.FwlWarning, match="about one area"):
        fit = fwl.regress("y ~ x", survey(), vcov=fwl.Conley("lat", "lon", 5000))
    assert fit.pvalue().isna().all()
    with pytest.warns(fwl.FwlWarning, match="within the cutoff, so the scores cancel"):
        fit = fwl.regress("y ~ x", survey(), vcov=fwl.Conley("lat", "lon", 5000, "uniform"))
    assert fit.se().isna().all()


def test_a_negative_variance_is_withheld_and_an_indefinite_matrix_is_said():
    seen = set()
    for seed in range(25):
        frame = survey(60, 2, seed)
        expected = brute_force(frame, pair_weights(frame.lat, frame.lon, 700, "uniform"))
        if np.linalg.eigvalsh(expected)[0] > 0:
            continue
        negative = expected.diagonal() < 0
        message = "comes out negative" if negative.any() else "indefinite"
        with pytest.warns(fwl.FwlWarning) as notices:
            fit = fwl.regress("y ~ x + z", frame, vcov=fwl.Conley("lat", "lon", 700, "uniform"))
        assert any(message in str(notice.message) for notice in notices)
        assert list(fit.se()[["x", "z"]].isna()) == list(negative)
        with pytest.raises(fwl.FwlError, match="no positive definite"):
            fit.test("x, z")
        seen.add(message)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(lat=d.lon - 100, lon=d.lat), "'lat' and 'lon' are swapped"),
        (lambda d: d.assign(lat=d.lat * 111e3, lon=d.lon * 80e3), "projected coordinates"),
        (lambda d: d.assign(lat=d.lat.mask(d.index == 9, -999)), "'lat' holds -999, .* make it missing"),
        (lambda d: d.assign(lon=d.lon.mask(d.index == 9, 400)), "'lon' holds 400"),
        (lambda d: d.assign(lat="40°N"), "decimal degrees"),
        (lambda d: d.assign(lat=40, lon=3), "one place"),
    ],
)
def test_what_is_not_degrees_is_refused(change, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.regress("y ~ x", change(survey()), vcov=CONLEY)


def test_likely_slips_of_units_are_said():
    frame = survey()
    with pytest.warns(fwl.FwlWarning, match="radians"):
        fwl.regress(
            "y ~ x",
            frame.assign(lat=np.radians(frame.lat), lon=np.radians(frame.lon)),
            vcov=fwl.Conley("lat", "lon", 5),
        )
    with pytest.warns(fwl.FwlWarning, match=r"No two places are within 0\.5 km"):
        fwl.regress("y ~ x", frame, vcov=fwl.Conley("lat", "lon", 0.5))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"lat": "LONGITUDE", "lon": "gps_lat"}, "swapped"),
        ({"lon": "lat"}, "both 'lat'"),
        ({"lat": np.zeros(3)}, "name a column"),
        ({"cutoff_km": "100km"}, "positive number"),
        ({"cutoff_km": np.nan}, "positive number"),
        ({"cutoff_km": 100_000}, "not metres"),
        ({"kernel": "triangular"}, "'bartlett' or 'uniform'"),
        ({"lags": 2}, "need time="),
        ({"time": "year", "lags": -1}, "at least 0"),
    ],
)
def test_bad_arguments_are_refused(changed, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.Conley(**{"lat": "lat", "lon": "lon", "cutoff_km": 100} | changed)


@pytest.mark.parametrize("vcov", ["conley", "conley(90) ~ lat + lon", "vcov_conley", {"conley": 90}, {"lat": "lat"}])
def test_other_spellings_are_shown_the_call(vcov):
    with pytest.raises(fwl.FwlError, match=r"fwl\.Conley\('lat', 'lon', cutoff_km=100\)"):
        fwl.regress("y ~ x", survey(), vcov=vcov)


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
def test_size_in_a_few_unequal_cities():
    """`benchmarks/spatial_size.py` simulates many more."""
    rng = np.random.default_rng(0)
    city = np.repeat(np.arange(12), 120 // np.arange(1, 13))
    places = {"lat": 30 + 3 * city + rng.normal(0, 0.1, len(city)), "lon": rng.normal(10, 0.1, len(city))}
    rejected = []
    for _ in range(200):
        fields = {name: rng.normal(size=12)[city] + rng.normal(size=len(city)) for name in "xy"}
        fit = fwl.regress("y ~ x", places | fields, vcov=CONLEY)
        rejected.append([fit.pvalue()["x"] < 0.05, abs(fit.tstat()["x"]) > 1.97])
    default, on_all_rows = np.mean(rejected, axis=0)
    assert default <= 0.1 < on_all_rows
