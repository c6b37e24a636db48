"""Connected sets: their count, `connected=`, and the effects by row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mobility import careers
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import fwl

FORMULA = "y ~ x | worker + firm"


def sets_of(data):
    worker, firm = pd.factorize(data.worker)[0], pd.factorize(data.firm)[0] + data.worker.nunique()
    graph = sparse.coo_array((np.ones(len(data)), (worker, firm)), (firm.max() + 1,) * 2)
    return pd.Series(connected_components(graph, directed=False)[1][worker], data.index)


def largest(data):
    sets = sets_of(data)
    ranked = data.groupby(sets).worker.agg(["size", "min"]).sort_values(["size", "min"], ascending=[False, True])
    return data[sets == ranked.index[0]]


def leave_out(data):
    """By trying the data without each mover."""
    data = largest(data[data.groupby("worker").y.transform("size") > 1])
    movers = data.worker[data.groupby("worker").firm.transform("nunique") > 1].unique()

    def splits(rest):
        return rest.firm.nunique() < data.firm.nunique() or sets_of(rest).nunique() > 1

    cuts = [one for one in movers if splits(data[data.worker != one])]
    return leave_out(data[~data.worker.isin(cuts)]) if cuts else data


def rows_used(fit):
    return np.flatnonzero(np.isfinite(np.asarray(fit.fixef_rows()["worker"], float)))


@pytest.fixture
def thin():
    return careers(workers=150, firms=40, years=4, moves=0.16, seed=1)


@pytest.mark.filterwarnings("ignore:The absorbed effects overlap")
@pytest.mark.parametrize("effects", ["worker + firm", "year + firm + worker"])
def test_the_summary_counts_the_sets(thin, effects):
    fit = fwl.regress(f"y ~ x | {effects}", thin, singletons="keep")
    count = sets_of(thin).nunique()
    assert fit.to_dict()["connected_sets"] == count > 1
    assert f"Connected sets of worker and firm: {count};" in fit.summary()
    with pytest.warns(fwl.FwlWarning, match=f"{count} connected sets"):
        fit.fixef()
    one = fwl.regress(f"y ~ x | {effects}", thin, connected="largest")
    assert one.to_dict()["connected_sets"] == 1
    assert "Connected sets" not in one.summary()
    assert fwl.regress("y ~ x | worker", thin).to_dict()["connected_sets"] is None


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_are_those_found_by_brute_force(seed):
    data = careers(workers=90, firms=26, years=4, moves=0.2, seed=seed)
    fit = fwl.regress(FORMULA, data, connected="largest", singletons="keep")
    np.testing.assert_array_equal(rows_used(fit), largest(data).index)
    fit, expected = fwl.regress("y ~ x | firm + worker", data, connected="leave-out"), leave_out(data)
    np.testing.assert_array_equal(rows_used(fit), expected.index)
    assert fit.dropped_rows == {"outside the leave-out connected set": len(data) - len(expected)}
    assert fit.coef()["x"] == pytest.approx(fwl.regress(FORMULA, expected).coef()["x"], rel=1e-9)


@pytest.mark.parametrize("connected", ["largest", "leave-out"])
def test_a_tie_goes_by_label_and_not_by_row_order(connected):
    one = careers(workers=40, firms=5)
    both = pd.concat([one, one.assign(worker=one.worker + 100, firm=one.firm - 100, y=-one.y)], ignore_index=True)
    expected = fwl.regress(FORMULA, one, connected=connected).coef()["x"]
    for data in (both, both[::-1], both.astype({"worker": str, "firm": str})[::-1]):
        assert fwl.regress(FORMULA, data, connected=connected).coef()["x"] == pytest.approx(expected)


def test_a_singleton_of_a_further_effect_may_be_the_only_second_link():
    core = careers(workers=40, firms=9, moves=0.5)
    links = pd.DataFrame({"worker": [50] * 4 + [51] * 3, "firm": [0, 0, 9, 9, 1, 1, 9], "year": [0, 1, 2, 3, 0, 1, 99]})
    data = pd.concat([core, links.assign(x=np.arange(7), y=1.0)], ignore_index=True)
    assert 9 in fwl.regress(FORMULA, data, connected="leave-out").fixef()["firm"].index
    assert 9 not in fwl.regress(FORMULA + " + year", data, connected="leave-out").fixef()["firm"].index


def test_frequency_weights_equal_repeated_rows(thin):
    fit = fwl.regress(FORMULA, thin, weights="count", weight_kind="frequency", connected="leave-out")
    repeated = fwl.regress(FORMULA, thin.loc[thin.index.repeat(thin["count"])], connected="leave-out")
    assert (fit.nobs, fit.coef()["x"]) == (repeated.nobs, pytest.approx(repeated.coef()["x"]))


@pytest.mark.parametrize("connected", ["largest", "leave-out"])
def test_streamed_data_has_the_same_rows_and_effects(thin, connected, tmp_path):
    thin.to_parquet(tmp_path / "pay.parquet", row_group_size=60)
    streamed = fwl.regress(FORMULA, fwl.File(tmp_path / "pay.parquet", stream=True), connected=connected)
    fit = fwl.regress(FORMULA, thin, connected=connected)
    assert streamed.dropped_rows == fit.dropped_rows
    pd.testing.assert_frame_equal(streamed.fixef_rows(), fit.fixef_rows(), atol=1e-8)


def test_every_formula_model_takes_it(thin):
    thin = thin.assign(visits=np.exp(thin.y / 3), half=thin.year // 3)
    rows = largest(thin)
    counts = fwl.poisson("visits ~ x | worker + firm", thin, connected="largest")
    assert counts.coef()["x"] == pytest.approx(fwl.poisson("visits ~ x | worker + firm", rows).coef()["x"])
    data = careers(firms=30, years=8).assign(half=lambda data: data.year // 4)
    fits = fwl.regress_many(FORMULA, data, split="half", connected="leave-out")
    for half, fit in enumerate(fits.values()):
        assert fit.nobs == len(leave_out(data[data.half == half]))


def test_effects_by_row_add_up_to_the_fitted_values():
    data = careers().set_index(np.arange(765) * 2)
    data.loc[4, "x"] = np.nan
    fit = fwl.regress("y ~ x | worker + firm[z] + year", data)
    rows = fit.fixef_rows()
    assert list(rows) == ["worker", "firm[z]", "year"]
    assert rows.loc[4].isna().all()
    used = rows.worker.notna()
    np.testing.assert_allclose((rows.sum(axis=1) + fit.coef()["x"] * data.x)[used], fit.fitted()[used])
    np.testing.assert_allclose(rows.worker[used], data.worker.map(fit.fixef()["worker"])[used])
    assert isinstance(fwl.regress(FORMULA, pl.from_pandas(data)).fixef_rows(), pl.DataFrame)


def test_refusals(thin):
    for formula in ("y ~ x", "y ~ x | worker", "y ~ x | worker + worker^firm"):
        with pytest.raises(fwl.FwlError, match="needs two absorbed effects"):
            fwl.regress(formula, thin, connected="largest")
    with pytest.raises(fwl.FwlError, match="connected must be 'largest' or 'leave-out'"):
        fwl.regress(FORMULA, thin, connected=True)
    chain = pd.DataFrame({"worker": [0, 0, 1, 1], "firm": [0, 1, 1, 2], "x": [1, 2, 4, 8], "y": 1.0})
    with pytest.raises(fwl.FwlError, match="No rows are left in the leave-out connected set"):
        fwl.regress(FORMULA, chain, connected="leave-out")
