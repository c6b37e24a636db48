"""The coefficient without each row or group, against refits with every dummy written out."""

import re
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from checks import assert_close

import fwl

MODELS = {
    "no effects": ("y ~ x + z", {}),
    "one effect": ("y ~ x + z | firm", {"absorb": ["firm"]}),
    "two effects": ("y ~ x + z | firm + year", {"absorb": ["firm", "year"]}),
    "three effects": ("y ~ x + z | firm + year + mixed", {"absorb": ["firm", "year", "mixed"]}),
    "slopes on the widest": ("y ~ x + z | firm[t] + year", {"absorb": ["firm[t]", "year"]}),
    "slopes on another": ("y ~ x + z | firm + year[t]", {"absorb": ["firm", "year[t]"]}),
    "instruments": (
        "y ~ z + [x ~ q + r] | firm + year",
        {"absorb": ["firm", "year"], "endogenous": ["x"], "instruments": ["q", "r"]},
    ),
}


def draw(rows=70, seed=0):
    """A shuffled panel with a missing value, a singleton, and a firm that any loss makes one."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["z", "q", "r", "t"], index=np.arange(rows) * 3 + 1)
    data["firm"] = np.append(rng.integers(0, rows // 6, rows - 3), [900, 901, 901])
    data["year"], data["mixed"] = rng.integers(0, 4, rows), rng.integers(0, 3, rows)
    data["sector"], data["lot"] = data.firm % 4, rng.integers(0, 25, rows)
    data["w"], data["copies"] = rng.uniform(0.1, 5, rows), rng.integers(1, 4, rows)
    data["x"] = data.z + data.q - data.r + np.sin(data.firm) + rng.normal(size=rows)
    data["y"] = 0.3 * data.x + data.z + data.year + rng.normal(size=rows)
    data.loc[4, "y"] = np.nan
    return data


def refits(data, by, term="x", **model):
    """The oracle's coefficient without each group, or without each row that the fit uses."""
    terms = ["z"] if "endogenous" in model else ["x", "z"]
    used = data.iloc[np.unique(oracle.fit(data, "y", terms, **model).rows)]
    cases = used.index.to_series() if by is None else used[by]
    whole, labels = oracle.fit(used, "y", terms, **model), cases.to_numpy()

    def without(case):
        rest = labels[whole.rows] != case
        solver = oracle.solve(whole.x[rest], None if whole.z is None else whole.z[rest], whole.w[rest])[1]
        return solver[whole.terms.index(term)] @ whole.y[rest]

    return {case: without(case) for case in sorted(set(cases))}


def check(found, expected):
    table = found.table()
    assert list(table.index) == list(expected)
    np.testing.assert_allclose(table.estimate_without, list(expected.values()), rtol=1e-8, atol=1e-11)


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr("fwl.analysis.influence.refit", None)


@pytest.fixture
def compiled(monkeypatch):
    """Call it to send small data the way of large data."""
    return lambda: monkeypatch.setattr("fwl.analysis.influence.WORTH_COMPILING", 0)


@pytest.mark.parametrize(("name", "weights"), [*((name, "w") for name in MODELS), ("two effects", None)])
def test_groups(name, weights, no_refits, compiled, split_finely):
    data, (formula, model) = draw(120), MODELS[name]
    expected = {by: refits(data, by, weights=weights, **model) for by in ("sector", "year", "lot")}
    for _ in range(2):
        fit = fwl.regress(formula, data, weights=weights, threads=2)
        for by, values in expected.items():
            check(fit.influence("x", by), values)
        compiled()
        split_finely()


@pytest.mark.parametrize("name", ["no effects", "three effects", "slopes on the widest", "instruments"])
def test_rows(name, no_refits):
    data, (formula, model) = draw(), MODELS[name]
    found = fwl.regress(formula, data, weights="w").influence("x")
    check(found, refits(data, None, weights="w", **model))
    assert_close(found.table().partial_leverage.sum(), 1)


@pytest.mark.parametrize("by", [None, "year"])
def test_a_row_leaves_with_all_its_copies(by, no_refits):
    data, options = draw(40), {"weights": "copies", "weight_kind": "frequency"}
    fit = fwl.regress("y ~ x + z | firm", data, **options)
    check(fit.influence("x", by), refits(data, by, absorb=["firm"], **options))
    assert fit.influence("x", by).table().nobs.sum() == fit.nobs


def test_a_control_and_an_exogenous_term(no_refits):
    data, (formula, model) = draw(), MODELS["instruments"]
    check(fwl.regress(formula, data).influence("z", "year"), refits(data, "year", "z", **model))
    fit = fwl.regress("y ~ x | firm", data, controls="z")
    check(fit.influence("z", "year"), refits(data, "year", "z", absorb=["firm"]))
    assert_close(fit.influence("z", "year").table().partial_leverage, fit.implied_weights("z").table("year").effective)


def test_two_large_effects(no_refits, compiled):
    """Their system is solved by iteration."""
    rng, rows = np.random.default_rng(0), 6000
    ids = {name: rng.integers(0, levels, rows) for name, levels in {"worker": 900, "firm": 700, "lot": 6}.items()}
    data = pd.DataFrame(ids | {"x": rng.normal(size=rows), "y": rng.normal(size=rows)})
    compiled()
    expected = {g: fwl.regress("y ~ x | worker + firm", data[data.lot != g]).coef()["x"] for g in range(6)}
    check(fwl.regress("y ~ x | worker + firm", data).influence("x", "lot"), expected)


def test_many_groups_in_every_level_of_three_effects(no_refits, compiled):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, [160, 70, 60, 19], (4000, 4)), columns=["a", "b", "c", "lot"])
    data["x"], data["z"], data["y"], data["w"] = rng.uniform(1, 3, (4, 4000))
    model = {"formula": "y ~ x + z | a + b + c", "weights": "w"}
    compiled()
    expected = {g: fwl.regress(data=data[data.lot != g], **model).coef()["x"] for g in range(19)}
    check(fwl.regress(data=data, **model).influence("x", "lot"), expected)


def test_two_labour_markets_with_one_link(no_refits, compiled):
    """A rough solve hardly sees the direction that the link decides."""
    rng, worker = np.random.default_rng(0), np.arange(6000) // 5
    firm = rng.integers(0, 150, 6000) + 150 * (worker % 2)
    firm[0] += 150
    data = pd.DataFrame({"worker": worker, "firm": firm, "lot": rng.integers(0, 4, 6000)})
    data["x"], data["y"] = rng.normal(size=(2, 6000))
    compiled()
    expected = {g: fwl.regress("y ~ x | worker + firm", data[data.lot != g]).coef()["x"] for g in range(4)}
    check(fwl.regress("y ~ x | worker + firm", data).influence("x", "lot"), expected)


def test_past_the_limits_a_few_groups_are_refitted(monkeypatch):
    data, (formula, model) = draw(), MODELS["instruments"]
    monkeypatch.setattr("fwl.inference.covariance.hat.MOST_DENSE_COLUMNS", 1)
    monkeypatch.setattr("fwl.analysis.influence._MOST_REFITTED", 5)
    fit = fwl.regress(formula, data)
    check(fit.influence("x", "sector"), refits(data, "sector", **model))
    with pytest.raises(fwl.FwlError, match="out of reach"):
        fit.influence("x", "lot")


@pytest.mark.parametrize("column", ["x", "z", "y"])
@pytest.mark.parametrize("value", [1e4, 1e6, 99999999.0, 1e12])
def test_a_wild_value_is_not_taken_for_lost_identification(column, value, compiled):
    data = draw()
    data.loc[1, column] = value
    fit = fwl.regress("y ~ x + z | year", data)
    without = oracle.fit(data.drop(1), "y", ["x", "z"], absorb=["year"]).coef["x"]
    np.testing.assert_allclose(fit.influence("x").table().estimate_without[1], without, rtol=1e-8)
    lot = data.lot[1]
    without = oracle.fit(data[data.lot != lot], "y", ["x", "z"], absorb=["year"]).coef["x"]
    for _ in range(2):
        np.testing.assert_allclose(fit.influence("x", "lot").table().estimate_without[lot], without, rtol=1e-8)
        compiled()


@pytest.mark.parametrize("formula", ["y ~ x + z | year", "y ~ z + [x ~ q + r] | year"])
def test_the_jackknife_with_a_wild_value(formula):
    data = draw()
    data.loc[1, "z"] = 1e12
    fit = fwl.regress(formula, data, cluster="sector", vcov="cr3")
    changes = np.array([fwl.regress(formula, data[data.sector != one]).coef() - fit.coef() for one in range(4)])
    np.testing.assert_allclose(fit.se(), np.sqrt(np.square(changes).sum(axis=0) * 3 / 4), rtol=1e-8)


@pytest.mark.parametrize("value", [999_999, 1e12])
@pytest.mark.parametrize("weights", [None, "w"])
def test_hc3_with_a_wild_value(value, weights):
    data = draw().iloc[:60].copy()
    data.loc[1, "z"] = value
    slopes = [fwl.regress("y ~ x + z", data.drop(row), weights=weights).coef()["x"] for row in data.index]
    fit = fwl.regress("y ~ x", data, controls="z", weights=weights, vcov="hc3")
    np.testing.assert_allclose(fit.se()["x"], np.linalg.norm(slopes - fit.coef()["x"]), rtol=1e-8)


def test_a_wild_value_beside_terms_of_small_variance():
    """Such variances are checked on outcomes of noise, which are refitted too."""
    data = draw().iloc[:48].assign(g=np.arange(48) % 6)
    data.loc[data.g > 0, ["y", "z"]] /= 100
    data.loc[1, "z"] = 1e12
    model = {"formula": "y ~ 0 + C(g)", "controls": "z"}
    means = np.array([fwl.regress(data=data.drop(row), **model).coef() for row in data.index])
    fit = fwl.regress(data=data, vcov="hc3", **model)
    np.testing.assert_allclose(fit.se(), np.linalg.norm(means - fit.coef().to_numpy(), axis=0), rtol=1e-8)


def test_cases_that_the_term_rests_on(compiled):
    data = draw().assign(d=lambda rows: (rows.sector == 2) * rows.t, one=lambda rows: 1.0 * (rows.index == 7))
    for _ in range(2):
        for formula, term, by, lost in [
            ("y ~ d + z | firm + year", "d", "sector", [2]),
            ("y ~ one + z | year", "one", None, [7]),
            ("y ~ x + one | year", "x", None, []),
            ("y ~ x + C(year) | firm", "C(year)[T.2]", "year", [0, 2]),
            ("y ~ x + C(year) | firm", "x", "year", []),
            ("y ~ [x ~ d] | year", "x", "sector", [2]),
        ]:
            found = fwl.regress(formula, data).influence(term, by)
            table = found.table()
            assert list(table.index[~table.identified]) == list(table.index[table.estimate_without.isna()]) == lost
            assert ("is not identified without" in str(found)) == bool(lost)
        compiled()


def test_columns_keep_their_values():
    data = draw().dropna()
    found = fwl.regress("y ~ scale(x) + z | year", data).influence("scale(x)", "sector")
    check(found, refits(data.assign(x=data.x / data.x.std()), "sector", absorb=["year"]))


def test_labels_and_refusals():
    data = draw()
    fit = fwl.regress("y ~ x | year", pl.from_pandas(data.assign(one=1, gappy=data.lot.mask(data.lot == 3))))
    assert list(fit.influence("x").table().index[:3]) == [0, 2, 3]
    assert fit.influence("x", label="firm + year").table().index[1] == tuple(data[["firm", "year"]].iloc[2])
    assert fit.influence("x", ["sector", "mixed"]).table().index.names == ["sector", "mixed"]
    for call, words in {
        lambda: fit.influence("x", "one"): "one value",
        lambda: fit.influence("x", "gappy"): "fill in its gaps",
        lambda: fit.influence("x", "frim"): "Did you mean 'firm'",
        lambda: fit.influence("x", "firm", label="lot"): "one of the two",
        lambda: fit.influence("x").overturn("size"): "'sign' or 'significance'",
        lambda: fit.influence("x").overturn(most=1.5): "a count, or a share",
        lambda: fit.influence("x").overturn(alpha=5): "between 0 and 1",
    }.items():
        with pytest.raises(fwl.FwlError, match=words):
            call()


@pytest.mark.parametrize(
    ("name", "by", "options"),
    [
        ("two effects", None, {}),
        ("two effects", None, {"cluster": "firm", "weights": "w"}),
        ("one effect", None, {"vcov": "hc3", "weights": "copies", "weight_kind": "frequency"}),
        ("one effect", None, {"vcov": "hc1", "singletons": "keep"}),
        ("slopes on the widest", "lot", {"vcov": "cr2", "cluster": "firm"}),
        ("instruments", "firm", {"cluster": ["firm", "lot"]}),
        ("no effects", "lot", {"vcov": fwl.DriscollKraay("lot", lags=1)}),
    ],
)
def test_what_overturns_is_a_refit(name, by, options):
    data, formula = draw(120, seed=3), MODELS[name][0]
    fit = fwl.regress(formula, data, **options)
    search = fit.influence("x", by).overturn(most=0.8)
    for goal, row in search.table().iterrows():
        gone = (data.index if by is None else data[by]).isin(search.removed(goal))
        assert row.found and row.removed == len(search.removed(goal))
        assert not (search.kept(goal) & gone).any() and (~search.kept(goal) & ~gone).sum() <= sum(
            fit.dropped_rows.values()
        )
        again = fwl.regress(formula, data, where=search.kept(goal), **options)
        assert_close([row.estimate, row.std_error], [again.coef()["x"], again.se()["x"]])
        assert_close([row.p_value, row.nobs], [again.pvalue()["x"], again.nobs])
        if goal == "sign":
            assert row.estimate * fit.coef()["x"] < 0
        else:
            assert (row.p_value < 0.05) != (fit.pvalue()["x"] < 0.05)
    assert "smallest" not in str(search)


@pytest.mark.parametrize("options", [{"singletons": "keep"}, {}, {"connected": "largest"}, {"connected": "leave-out"}])
def test_the_refit_has_the_options_of_a_fit_that_they_took_no_row_from(options):
    """Each firm has two rows, in a ring of years: a loss leaves singletons, and two split the ring."""
    rng, row = np.random.default_rng(1), np.arange(240)
    data = pd.DataFrame({"firm": row // 2, "year": (row // 6 + row % 2) % 40, "x": rng.normal(size=240)})
    data["y"], options = 0.6 * data.x + rng.normal(size=240), options | {"vcov": "hc1"}
    fit = fwl.regress("y ~ x | firm + year", data, **options)
    search = fit.influence("x").overturn("significance", most=0.3)
    again = fwl.regress(fit.formula, data, where=search.kept(), **options)
    assert not fit.dropped_rows
    assert_close(search.table()[["estimate", "std_error", "nobs"]].iloc[0], [*again.coef(), *again.se(), again.nobs])


def test_planted_rows_that_mask_each_other_are_found():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200)}).assign(y=lambda rows: -0.4 * rows.x + rng.normal(size=200))
    data.loc[[20, 50, 90]] = [[12, 30], [12.1, 30], [11.9, 30]]
    assert sorted(fwl.regress("y ~ x", data).influence("x").overturn("sign").removed()) == [20, 50, 90]


def test_when_nothing_overturns():
    data = draw().assign(y=lambda rows: rows.y + 20 * rows.x)
    search = fwl.regress("y ~ x + z | year", data).influence("x").overturn()
    assert not search.table().found.any() and search.removed("sign") is None
    assert "No set of up to 7 rows was found whose removal changes the sign" in str(search)
    with pytest.raises(fwl.FwlError, match="No such set"):
        search.kept("sign")
    with pytest.warns(fwl.FwlWarning, match="exact"):
        exact = fwl.regress("y ~ x", data.assign(y=2 * data.x))
    assert "no significance to change" in str(exact.influence("x").overturn())


def test_losing_the_term_is_no_overturn():
    data = draw().assign(d=lambda rows: 1.0 * (rows.sector < 2), y=lambda rows: rows.y + 30 * (rows.sector < 2))
    search = fwl.regress("y ~ d", data).influence("d", "sector").overturn("sign", most=3)
    assert not search.table().found.any() and search.table().estimate.item() > 20


def test_the_figures_in_the_docs(monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    page, names = (root / "docs/influence.md").read_text("utf-8"), {}
    for block in re.findall("```python\n(.*?)```", page, re.DOTALL):
        exec(re.sub("(?m)^(figure =|print).*", "", block), names)
    value, negative, removed = names["means"].loc["value"], names["negative"], names["search"].table().removed
    assert names["castle"].implied_weights("post").negative.count == 0 and names["again"].coef()["post"] < 0
    assert not set(names["search"].removed("sign")) & set(names["search"].removed("significance"))
    for words in [
        f"11 firms and {names['by_firm'].effective['General Motors']:.0%} of the effective sample",
        f"is {value.nominal:,.0f} in the data, and {value.effective:,.0f} in the sample",
        f"{negative.count} of the {negative.treated} treated cells have negative weights",
        f"which add up to {negative.sum:.3f}",
        f"is {names['castle'].coef()['post']:.3f}, and {names['without']['South Dakota']:.3f} without South Dakota",
        f"Without {removed.sign} of the 50 states the coefficient is negative",
        f"and without {removed.significance} others",
    ]:
        assert words in " ".join(page.split())
