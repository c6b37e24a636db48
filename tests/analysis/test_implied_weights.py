"""The weights behind a coefficient, against written-out dummies and the package twowayfeweights."""

import json
import pickle
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
import sources
from checks import assert_close
from treatments import CASES, uneven_cells, wagepan

import fwl

FROZEN = json.loads(Path(__file__).with_name("weights.json").read_text())


@pytest.fixture
def panel():
    data = uneven_cells()
    rng = np.random.default_rng(1)
    data["x"] = data.z + rng.normal(size=len(data)) * (1 + data.unit % 3) + 50
    data["region"] = pd.Series(list("nsew"))[data.unit % 4].mask(lambda names: names == "w").to_numpy()
    data["copies"] = rng.integers(1, 4, len(data))
    data.loc[5, "y"] = np.nan
    data.loc[9, "unit"] = 99
    return data


@pytest.mark.parametrize("name", CASES)
def test_against_twowayfeweights(name):
    data, controls, weights = CASES[name]
    found = fwl.regress("y ~ d | unit + year", data(), controls=controls, weights=weights).implied_weights("d")
    negative, peer = found.negative, FROZEN[name]
    assert [negative.treated, negative.positive, negative.count] == [
        peer["tot_cells"],
        peer["nr_plus"],
        peer["nr_minus"],
    ]
    assert_close([found.estimate, negative.sum], [peer["beta"], peer["sum_minus"]])
    assert_close(negative.least_spread, peer["sensibility"])
    assert_close(found.table("year").weight, peer["by_year"])


def test_the_union_example_of_twowayfeweights():
    """The figures that its README prints. Its copy of wagepan has spells of a single year smoothed away."""
    data = wagepan()
    union = data.d.to_numpy().reshape(-1, 8).copy()
    for year in range(1, 7):
        alone = union[:, year - 1] == union[:, year + 1]
        union[alone, year] = union[alone, year - 1]
    found = fwl.regress("y ~ d | unit + year", data.assign(d=union.ravel())).implied_weights("d")
    negative = found.negative
    assert (negative.treated, negative.positive, negative.count) == (1016, 820, 147)
    assert [round(one, 4) for one in (found.estimate, negative.sum, negative.least_spread)] == [0.1066, -0.0105, 0.0969]


@pytest.mark.parametrize("absorb", [[], ["unit", "year"], ["unit[year]"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_rows_against_dummies(panel, absorb, weights):
    formula = " | ".join(["y ~ x + d", *filter(None, [" + ".join(absorb)])])
    found = fwl.regress(formula, panel, weights=weights).implied_weights("x")
    ref = oracle.fit(panel, "y", ["x", "d"], absorb=absorb, weights=weights)
    on_outcome = ref.influence[:, ref.terms.index("x")]
    effective = on_outcome**2 / ref.w
    assert_close(found.rows, ref.per_input_row(on_outcome * ref.sample.x, singleton=0.0))
    assert_close(found.effective, ref.per_input_row(effective / effective.sum(), singleton=0.0))
    assert found.negative is None

    order = np.argsort(-effective / ref.w)
    curve = [np.append(0, values[order].cumsum() / values.sum()) for values in (ref.w, effective)]
    np.testing.assert_allclose(found.table().effective, np.interp(found.table().index, *curve), atol=1e-4)


def test_the_coefficient_is_the_weighted_sum_of_effects(panel):
    effects = np.sin(panel.unit) + 0.3 * (panel.year - 2000)
    fit = fwl.regress("y ~ d | unit + year", panel.assign(y=effects * panel.d + panel.unit + np.cos(panel.year)))
    assert_close((fit.implied_weights("d").rows * effects).sum(), fit.coef()["d"])


def test_tables_by_any_column(panel):
    found = fwl.regress("y ~ d | unit + year", panel, weights="w").implied_weights("d")
    used = panel.assign(effective=found.effective, weight=found.rows).drop([5, 9]).fillna({"region": "(missing)"})
    sums = used.assign(nominal=used.w / used.w.sum(), negative=used.weight.clip(upper=0))
    columns = ["nominal", "effective", "weight", "negative"]
    assert list(found.table("region").index) == ["e", "n", "s", "(missing)"]
    assert_close(found.table("region")[columns], sums.groupby("region")[columns].sum().iloc[[1, 2, 3, 0]])
    assert_close(found.table("year + d")[columns], sums.groupby(["year", "d"])[columns].sum())
    np.testing.assert_allclose(found.table("x").nominal, [0.1] * 10, atol=0.01)
    low, high = found.table("x", bins=2).itertuples()
    assert_close(low.effective, used.nsmallest(low.nobs, "x").effective.sum())
    assert low.nobs + high.nobs == len(used)
    means = [np.average(used.x, weights=used[name]) for name in ("w", "effective")]
    assert_close(found.means(["x", "z"]).loc["x"], means)


def test_frequencies_equal_repeated_rows(panel):
    panel = panel.drop(9)
    counted = fwl.regress("y ~ d | unit + year", panel, weights="copies", weight_kind="frequency").implied_weights("d")
    repeated = fwl.regress("y ~ d | unit + year", panel.loc[panel.index.repeat(panel.copies)]).implied_weights("d")
    assert_close(counted.table("region"), repeated.table("region"))
    assert counted.to_dict()["negative"] == pytest.approx(repeated.to_dict()["negative"])


@pytest.mark.parametrize(
    ("effects", "options", "cells"),
    [
        ("year + unit", {}, ("unit", "year")),
        ("unit + copies^year", {}, ("unit", "year")),
        ("unit + copies", {}, ("unit", "copies")),
        ("unit", {}, (None, None)),
        ("year", {"unit": "unit", "time": "year"}, ("unit", "year")),
    ],
)
def test_the_cells(panel, effects, options, cells):
    found = fwl.regress(f"y ~ d | {effects}", panel).implied_weights("d", **options)
    assert (found.to_dict()["unit"], found.to_dict()["time"]) == cells
    by = [panel[name] for name in cells] if cells[0] else panel.index
    assert found.negative.count == (found.rows.groupby(by).sum() < -1e-12).sum()


@pytest.mark.parametrize("kind", ["parquet", "polars"])
def test_streamed(panel, kind, tmp_path, monkeypatch):
    whole = fwl.regress("y ~ d | unit + year", panel, weights="w").implied_weights("d")
    fit = fwl.regress("y ~ d | unit + year", sources.build(kind, panel, tmp_path, monkeypatch), weights="w")
    found = fit.implied_weights("d")
    assert_close(sources.to_pandas(found.rows), whole.rows)
    assert_close(found.table("region"), whole.table("region"))
    assert_close(found.means("x"), whole.means("x"))
    assert found.to_dict()["negative"] == pytest.approx(whole.to_dict()["negative"])
    with pytest.raises(fwl.FwlError, match="Influence needs all rows in memory"):
        fit.influence("d")


def test_refusals(panel):
    fit = fwl.regress("y ~ d + x | unit + year", panel)
    found = pickle.loads(pickle.dumps(fit.implied_weights("d")))
    for call, words in {
        lambda: fit.implied_weights("d").table("regoin"): "Did you mean 'region'",
        lambda: found.table(panel.region): "add them to the data",
        lambda: found.table("year + unit", bins=3): "one column of numbers",
        lambda: found.table(bins=3): "by=",
        lambda: found.plot("year"): "by='year'",
        lambda: fit.implied_weights("d").means("region"): "region",
        lambda: fit.implied_weights("d", unit="unit"): "go together",
        lambda: fit.implied_weights("x", unit="unit", time="year"): "is not one",
        lambda: fit.implied_weights("unit"): "absorbed",
        lambda: fwl.regress("y ~ [x ~ z]", panel).implied_weights("x"): "instruments",
        lambda: fwl.poisson("copies ~ d", panel).implied_weights("d"): "only for least squares",
        lambda: fwl.logit("d ~ x", panel).influence("x"): "only for least squares",
    }.items():
        with pytest.raises(fwl.FwlError, match=words):
            call()
