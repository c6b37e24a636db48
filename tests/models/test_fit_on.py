"""`fit_on=`, against least squares on each date's universe with every dummy written out."""

import warnings

import numpy as np
import pandas as pd
import panels
import pytest
import sources

import fwl

pytestmark = pytest.mark.filterwarnings("ignore:The result is NaN")
SIGNALS = ["s0", "s1", "s2", "s3"]
MODELS = panels.MODELS | {
    "category": ({"controls": "a + C(sector)"}, lambda f: [panels.dummies(f.sector), f.a]),
    "collinear inside": (
        {"controls": "a + twin + flat", "absorb": "country"},
        lambda f: [panels.dummies(f.country), f.a, f.twin, f.flat],
    ),
    "one level inside": ({"controls": "a + C(venue)"}, lambda f: [panels.dummies(f.venue), f.a]),
    "level terms": (
        {"controls": "a + i(venue) + i(sector, b)"},
        lambda f: [panels.dummies(f.venue), f.a, panels.dummies(f.sector).mul(f.b, axis=0)],
    ),
    "nested": ({"absorb": "sector + area"}, lambda f: [panels.dummies(f.sector), panels.dummies(f.area)]),
    "slopes alone": (
        {"controls": "a", "absorb": "sector + country[[b]]"},
        lambda f: [panels.dummies(f.sector), panels.dummies(f.country).mul(f.b, axis=0), f.a],
    ),
    "thin": (
        {"controls": "a", "absorb": "desk + sector"},
        lambda f: [panels.dummies(f.desk), panels.dummies(f.sector), f.a],
    ),
}


def draw(seed, **options):
    """Half the rows are inside, and none on one date. Some outside rows break what holds inside."""
    frame, rng = panels.draw(seed, dates=5, stocks=60, **options), np.random.default_rng(seed)
    inside = (rng.random(len(frame)) < 0.5) & (frame.date != 20200104)
    odd = ~inside & (rng.random(len(frame)) < 0.3)
    return frame.assign(
        inside=inside,
        w=frame.w.where(inside),
        s2=frame.s2.mask(odd, np.inf),
        twin=2 * frame.a + 1 + odd * (frame.stock % 2),
        flat=frame.macro + odd * (frame.stock % 3 == 0),
        venue=np.where(odd, "otc", "listed"),
        area=(frame.sector < "C") ^ odd,
        desk=frame.stock % 17,
    )


def expected(frame, model, signal, by="date", min_size=1):
    """Residuals of the rows that lie in the row space of their universe, and that of the complete rows that do not."""
    out, needed = pd.Series(np.nan, frame.index), [signal, *["a"] * ("controls" in MODELS[model][0])]
    complete = frame[np.isfinite(frame[needed]).all(axis=1) & (~frame.inside | (frame.w > 0))]
    for rows in panels.groups_of(complete, by):
        design, inside = np.column_stack(MODELS[model][1](rows)).astype(float), rows.inside.to_numpy()
        if inside.sum() >= min_size:
            _, slopes, rank = panels.least_squares(design[inside], rows[signal][inside], rows.w[inside])
            beyond = design - design @ np.linalg.pinv(design[inside], rcond=1e-10) @ design[inside]
            if rank < inside.sum():
                out[rows.index] = (rows[signal] - design @ slopes).where(np.abs(beyond).max(axis=1) < 1e-7)
    return out, out[complete.index[~complete.inside]].isna().sum()


def residualize(data, model, by="date", **options):
    return fwl.residualize(data, SIGNALS, **MODELS[model][0], weights="w", by=by, fit_on="inside", **options)


def check(found, frame, model, **options):
    for signal in SIGNALS:
        np.testing.assert_allclose(found[signal], expected(frame, model, signal, **options)[0], atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_is_fitted_inside_and_applied_where_identified(model, either_way):
    frame = draw(0)
    with pytest.warns(fwl.FwlWarning, match=f"identify: 's0' in {expected(frame, model, 's0')[1]},"):
        check(residualize(frame, model), frame, model)


@pytest.mark.parametrize("model", ["effect", "two effects", "collinear inside", "slopes alone"])
def test_one_large_group(model, small_blocks):
    small_blocks(20_000)
    frame = draw(1)
    check(residualize(frame, model, by=None), frame, model, by=None)


@pytest.mark.parametrize(
    ("kind", "order", "model"),
    [
        ("parquet", ["date"], "effect"),
        ("parquet", ["inside", "date"], "category"),
        ("polars", ["stock"], "collinear inside"),
        ("duckdb", ["date", "inside"], "slopes"),
        ("dask", ["date", "inside"], "constant"),
    ],
)
def test_it_streams_wherever_the_outside_rows_lie(kind, order, model, tmp_path, monkeypatch):
    frame = draw(2).sort_values(order)
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 70, 1, 110])
    found = sources.to_pandas(residualize(data, model, transform="rank"))
    universe = frame[frame.inside & (frame.w > 0) & (frame.a.notna() | ("controls" not in MODELS[model][0]))]
    check(found, frame.assign(**{s: panels.transformed(frame, s, "rank", universe) for s in SIGNALS}), model)


@pytest.mark.parametrize("transform", panels.TRANSFORMS)
def test_transforms_and_rescaling_are_learnt_inside(transform):
    frame = draw(3).round({"s1": 0})
    universe = frame[frame.inside & (frame.w > 0) & frame.a.notna()]
    ready = frame.assign(
        s1=panels.transformed(frame, "s1", transform, universe),
        a=panels.transformed(frame, "a", "rank", universe),
    )
    min_size = int(np.isfinite(universe.s1).groupby(universe.date).sum().min()) + 1
    half = (expected(ready, "controls", "s1", min_size=min_size)[0] + ready.s1) / 2
    for _, rows in ready.groupby("date"):
        own = rows.index[rows.inside & half[rows.index].notna()]
        if len(own):
            mean = np.average(half[own], weights=rows.w[own])
            variance = np.average((half[own] - mean) ** 2, weights=rows.w[own]) * len(own) / (len(own) - 1)
            half[rows.index] = (half[rows.index] - mean) / np.sqrt(variance)
    projection = fwl.Projection(
        frame, controls="rank(a) + b", weights="w", by="date", fit_on="inside", min_size=min_size
    )
    found = projection.residualize("s1", transform=transform, proportion=0.5, standardize=True)
    np.testing.assert_allclose(found.s1, half, atol=1e-9)


ALL_LEARNT = {"controls": "scale(winsorize(a)) + normal_scores(b)", "absorb": "sector", "weights": "w", "by": "date"}


@pytest.mark.parametrize("seed", range(3))
def test_outside_rows_change_nothing_inside(seed):
    frame, options = draw(seed), ALL_LEARNT | {"transform": "rank", "standardize": True}
    frame.loc[~frame.inside, ["a", "s0", "w"]] = [1e30, -1e30, -1]
    found = fwl.residualize(frame, SIGNALS, fit_on="inside", **options)[frame.inside]
    np.testing.assert_allclose(found, fwl.residualize(frame[frame.inside], SIGNALS, **options), atol=1e-12)


@pytest.mark.parametrize("fit_on", [None, "inside"])
@pytest.mark.parametrize(("seed", "transform"), list(enumerate(panels.TRANSFORMS)))
def test_later_dates_change_no_earlier_value(seed, transform, fit_on):
    frame, options = draw(seed), ALL_LEARNT | {"transform": transform, "standardize": True, "fit_on": fit_on}
    frame["w"] = frame.w.fillna(1.0)
    earlier = frame.date < 20200102 + seed % 3
    found = fwl.residualize(frame, SIGNALS, **options)[earlier]
    np.testing.assert_allclose(found, fwl.residualize(frame[earlier], SIGNALS, **options), atol=1e-12)


def test_rows_without_any_result_are_counted():
    frame = pd.DataFrame(
        {
            "inside": pd.array([True, True, True, True, None, False, False, False], "boolean"),
            "x": [1, 2, 3, None, 2.5, None, 2, 9],
            "g": list("aaaaaaba"),
            "s": [1.0, 3, 2, 1, 5, 1, 1, 1],
        }
    )
    projection = fwl.Projection(frame, controls="bs(x, df=1, degree=1, upper_bound=3)", absorb="g", fit_on="inside")
    assert projection.dropped_rows == {"missing or infinite": 2, "not identified by the rows of fit_on": 2}
    with pytest.warns(fwl.FwlWarning, match="'s' in 2"):
        np.testing.assert_allclose(projection.residualize("s").s, [-0.5, 1, -0.5, np.nan, 2.75, *[np.nan] * 3])
    assert projection.diagnose("s").nobs.tolist() == [3]


def test_a_universe_of_all_rows_changes_nothing():
    frame = panels.draw(0).assign(inside=1)
    with warnings.catch_warnings(action="error"):
        found = fwl.residualize(frame, "s0", fit_on="inside", **ALL_LEARNT)
    np.testing.assert_array_equal(found, fwl.residualize(frame, "s0", **ALL_LEARNT))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit_on": "b"}, "true and false"),
        ({"fit_on": "sector"}, "true and false"),
        ({"fit_on": "never"}, "true in none"),
        ({"fit_on": "insid"}, "inside"),
        ({"fit_on": np.ones(3, bool)}, "fit_on"),
        ({"fit_on": "inside", "controls": "I(a - a.mean())"}, "outside fit_on would change"),
        ({"fit_on": "inside", "window": 5, "time": "date"}, "a fit of its own"),
    ],
)
def test_wrong_uses_are_refused(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.residualize(draw(0).assign(never=False), "s0", **options)


@pytest.mark.parametrize("model", [{"controls": "i(rel, x, ref=nan)"}, {"absorb": "h[[x]] + g"}], ids=str)
def test_a_copy_of_an_inside_row_gets_its_result(frame, model):
    frame["rel"] = frame.h.astype(float).replace({0: np.nan, 1: np.inf})
    both = pd.concat([frame.assign(inside=True), frame.assign(inside=False)], ignore_index=True)
    inside, outside = np.split(fwl.residualize(both, "y", **model, fit_on="inside").y.to_numpy(), 2)
    assert np.isfinite(inside).all()
    np.testing.assert_allclose(outside, inside, rtol=0, atol=1e-10)
