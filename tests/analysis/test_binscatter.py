"""Binned scatter plots, against binsreg and against least squares with every dummy written out."""

import json
import pickle
from pathlib import Path

import designs
import numpy as np
import oracle
import pandas as pd
import pytest
import sources
from checks import assert_close
from scipy import stats

import fwl
from fwl.cli.app import application
from fwl.present.plots.canvas import new_figure

GRUNFELD = Path(__file__).parents[2] / "examples" / "grunfeld.csv"
FROZEN = json.loads(Path(__file__).with_name("binscatter.json").read_text())["cases"]


@pytest.fixture
def data():
    frame = designs.draw(0, missing=False, rows=400).frame.rename(columns={"x0": "x", "x1": "z"})
    return frame.assign(a=frame.a % 9, b=frame.b % 5)  # no singletons


@pytest.mark.parametrize("case", FROZEN, ids=lambda case: f"{case['bins']} bins")
def test_against_binsreg(case):
    formula = "invest ~ value" + (f" | {case['absorb']}" if case["absorb"] else "")
    errors = {"cluster": case["cluster"]} if case["cluster"] else {"vcov": "hc1"}
    fit = fwl.regress(formula, GRUNFELD, controls=case["controls"], weights=case["weights"], **errors)
    table = fit.binscatter("value", case["bins"]).table()
    assert_close(table.estimate, case["dots"])
    if not case["weights"]:  # binsreg's dots stand at unweighted means
        assert_close(table.x_mean, case["x"])
        assert_close(table.corrected, np.add(case["low"], case["high"]) / 2)
        assert_close(table.std_error, np.subtract(case["high"], case["low"]) / 2 / stats.norm.ppf(0.975))


def dense(frame, cuts, others, weights, *, slopes):
    """Heights at the others' means; each row's weight in them; the residuals; and the leverage."""
    dummies = np.eye(len(cuts) + 1)[np.searchsorted(cuts, frame.x)]
    x = frame.x.to_numpy()[:, None]
    within = dummies * (x - (weights @ (dummies * x)) / (weights @ dummies)) * slopes
    matrix = np.column_stack([dummies, within, others - weights @ others / weights.sum()])
    solver = np.linalg.pinv(matrix * np.sqrt(weights)[:, None], 1e-10) * np.sqrt(weights)
    residuals = frame.y.to_numpy() - matrix @ (solver @ frame.y)
    influence = solver[: len(cuts) + 1]
    return influence @ frame.y, influence, residuals, np.einsum("ij,ji->i", matrix, solver)


@pytest.mark.parametrize("vcov", ["iid", "hc0", "hc3", "cr0"])
@pytest.mark.parametrize(("effects", "weighted"), [((), False), ((), True), (("a",), True), (("a", "b"), False)])
def test_against_dummies(data, effects, weighted, vcov):
    data.loc[data.index[::31], "z"] = np.nan
    formula = " | ".join(filter(None, ["y ~ x + z", " + ".join(effects)]))
    options = {"weights": "w" if weighted else None, "cluster": "cl2" if vcov == "cr0" else None}
    fit = fwl.regress(formula, data, vcov=vcov, **options)
    binned, frame = fit.binscatter("x", 6), data.dropna(subset="z")
    table, weights = binned.table(), frame.w.to_numpy() if weighted else np.ones(len(frame))
    assert table.nobs.sum() == fit.nobs == len(frame) and np.ptp(table.nobs) <= 1
    others = np.column_stack([frame.z, *([oracle.dummies(frame, effects)] if effects else [])])
    assert_close(table.estimate, dense(frame, binned.cuts, others, weights, slopes=False)[0])
    heights, influence, residuals, leverage = dense(frame, binned.cuts, others, weights, slopes=True)
    scores = (influence * residuals).T
    variances = {
        "iid": (influence**2 / weights).sum(axis=1) * (weights @ residuals**2) / (len(frame) - leverage.sum()),
        "hc0": np.square(scores).sum(axis=0),
        "hc3": np.square(scores / (1 - leverage[:, None])).sum(axis=0),
        "cr0": np.square(pd.DataFrame(scores).groupby(frame.cl2.to_numpy()).sum()).sum(),
    }
    assert_close(table.corrected, heights)
    assert_close(table.std_error, np.sqrt(variances[vcov]))
    mean_x, mean_y = np.average(frame[["x", "y"]], 0, weights)
    assert_close(table.fitted, mean_y + fit.coef()["x"] * (table.x_mean - mean_x))


def test_the_jackknife_leaves_out_each_cluster(data):
    binned = fwl.regress("y ~ x + z", data, vcov="cr3", cluster="cl2").binscatter("x", 4)
    frame = data.assign(bin=np.searchsorted(binned.cuts, data.x), z=data.z - data.z.mean())
    frame["within"] = frame.x - frame.groupby("bin").x.transform("mean")
    written_out = fwl.regress("y ~ 0 + C(bin) + C(bin):within + z", frame, vcov="cr3", cluster="cl2")
    assert_close(binned.table().std_error, written_out.se()[:4])


@pytest.mark.parametrize("value", [1e4, 999_999_999, 1e13])
@pytest.mark.parametrize(
    ("vcov", "effects", "weights"), [("hc3", (), None), ("hc3", ("b",), "w"), ("cr3", (), "w"), ("cr3", ("b",), None)]
)
def test_a_wild_control_is_refitted(data, vcov, effects, weights, value):
    data = data.iloc[:80].reset_index(drop=True)
    data.loc[7, "z"] = value
    formula, cluster = " | ".join(["y ~ x + z", *effects]), "b" if vcov == "cr3" else None
    binned = fwl.regress(formula, data, vcov=vcov, cluster=cluster, weights=weights).binscatter("x", 3)
    w, x = data.w.to_numpy() if weights else np.ones(80), data.x.to_numpy()[:, None]
    bins = np.eye(3)[np.searchsorted(binned.cuts, data.x)]
    within = bins * (x - (w @ (bins * x)) / (w @ bins))
    matrix = np.column_stack([bins, within, data.z, *([oracle.dummies(data, effects)] if effects else [])])
    means = w @ matrix / w.sum()
    if cluster and effects:  # a height is then its distance from the mean
        at = np.eye(3, len(means)) - np.append(means[:3], np.zeros(len(means) - 3))
    else:
        at = np.eye(3, len(means)) + np.append(np.zeros(6), means[6:])

    def heights(keep):
        rows = matrix[keep] * np.sqrt(w[keep])[:, None]
        units = np.maximum(np.abs(rows).max(axis=0), 1)
        return at @ (np.linalg.lstsq(rows / units, (data.y * np.sqrt(w))[keep], 1e-10)[0] / units)

    cases = data.b.to_numpy() if cluster else np.arange(80)
    changes = np.array([heights(cases != case) - heights(cases >= 0) for case in np.unique(cases)])
    factor = 1 - 1 / len(changes) if cluster else 1
    np.testing.assert_allclose(binned.table().std_error, np.sqrt(factor * np.square(changes).sum(axis=0)), rtol=1e-7)


def test_frequency_weights_repeat_rows(data):
    data["n"] = data.cl2 % 3 + 1
    weighted = fwl.regress("y ~ x + z | a", data, weights="n", weight_kind="frequency", vcov="hc1")
    repeated = fwl.regress("y ~ x + z | a", data.loc[data.index.repeat(data.n)], vcov="hc1")
    pd.testing.assert_frame_equal(weighted.binscatter("x").table(), repeated.binscatter("x").table(), rtol=1e-8)


@pytest.mark.parametrize("kind", ["folder", "duckdb", "dask"])
def test_streamed_quantiles_are_exact(data, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("fwl.analysis.binned.cuts._SKETCH_VALUES", 16)
    data["x"] = data.x.mask(data.cl2 < 3, 0.0).mask(data.cl2 == 14)
    whole = fwl.regress("y ~ x + I(x**2) + x:z + z | a", data, cluster="cl2")
    streamed = fwl.regress(whole.formula, sources.build(kind, data, tmp_path, monkeypatch), cluster="cl2")
    pd.testing.assert_frame_equal(streamed.binscatter("x", 11).table(), whole.binscatter("x", 11).table(), rtol=1e-8)


def test_ties_stay_together_and_few_values_are_a_bin_each(data):
    table = fwl.regress("y ~ x", data.assign(x=data.x.clip(lower=data.x.median()))).binscatter("x", 10).table()
    assert (table.nobs[1], table.x_min[1], len(table)) == (200, table.x_max[1], 6)
    assert (table.x_min.to_numpy()[1:] > table.x_max.to_numpy()[:-1]).all()
    by_value = data.groupby("cl2").y
    table = fwl.regress("y ~ cl2", data, vcov="hc2").binscatter("cl2").table()
    assert_close(table[["x_mean", "estimate", "std_error"]], by_value.agg(["mean", "sem"]).reset_index())


@pytest.mark.parametrize(
    ("edges", "cuts"),
    [
        ([0, 5, 9, 14], [5, 9]),
        ([5, 9], [5, 9]),
        ([-np.inf, 5, 5.5, 9, np.inf], [5, 9]),
        ([0], [0]),
        (range(3, 5), [3, 4]),
    ],
)
def test_edges(data, edges, cuts):
    binned = fwl.regress("y ~ cl2", data).binscatter("cl2", edges)
    assert binned.cuts.tolist() == cuts
    assert_close(binned.table().estimate, data.y.groupby(np.searchsorted(cuts, data.cl2)).mean())


@pytest.mark.parametrize("terms", ["x + I(x**2)", "poly(x, 2)", "np.exp(x / 9) + I(x**2) + x + I(x > 1)"])
def test_functions_of_the_variable_are_not_held_fixed(data, terms):
    data["y"] = data.x**2 + data.z
    table = fwl.regress(f"y ~ {terms} + z | a", data.assign(y=data.y + 1e-6 * data.c0)).binscatter("x", 8).table()
    assert_close(table.estimate, fwl.regress("y ~ x + z | a", data).binscatter("x", 8).table().estimate, 1e-5)
    curve = (data.x**2).groupby(np.searchsorted(table.x_max, data.x)).mean()
    assert_close(table.fitted, curve + data.z.mean(), 1e-5)


@pytest.mark.parametrize("terms", ["x*z", "z + x:z + x", "C(g) + x:C(g)", "C(g) + i(g, x)"])
def test_interactions_are_taken_at_the_moderators_mean(data, terms):
    data["z"] = data["g"] = (data.x + data.z > 1) + 100
    data["y"] = data.x * data.z + 1e-6 * data.c0
    table = fwl.regress(f"y ~ {terms}", data).binscatter("x", 5).table()
    assert_close(table.corrected, table.x_mean * data.z.mean(), 1e-7)
    assert_close(table.fitted, table.x_mean * data.z.mean(), 1e-7)


def test_a_ratio_with_a_column_of_its_own_is_held_fixed(data):
    found = fwl.regress("y ~ x + I(z / x)", data).binscatter("x").table()
    assert_close(found, fwl.regress("y ~ x + r", data.assign(r=data.z / data.x)).binscatter("x").table())


def test_bins_that_the_effects_do_not_link(data):
    data.loc[data.a == 0, "x"] += 100
    fit, cuts = fwl.regress("y ~ x | a", data, vcov="hc0"), [0, 1, 2]
    with pytest.warns(fwl.FwlWarning, match="No estimate for bin 5 of 'x'"):
        table = fit.binscatter("x", [*cuts, 50]).table()
    rest = fwl.regress("y ~ x | a", data[data.a != 0], vcov="hc0").binscatter("x", cuts).table()
    names = ["estimate", "corrected", "std_error"]
    assert_close(table[names], rest[names].reindex(table.index))
    with pytest.raises(fwl.FwlError, match="No two bins"):
        fit.binscatter("x", [50])


def test_a_bin_that_is_one_cluster_has_no_interval(data):
    with pytest.warns(fwl.FwlWarning, match="No interval for bins 1, 2"):
        table = fwl.regress("y ~ cl2", data, cluster="cl2").binscatter("cl2").table()
    assert table.conf_low.isna().all() and table.estimate.notna().all()


def test_intervals_cover_the_curve_where_the_steps_are_biased():
    """`benchmarks/binscatter.py --coverage` simulates more."""
    rng, firm, covered, missed = np.random.default_rng(0), np.arange(2000) // 10, [], []
    for _ in range(40):
        effect = rng.normal(size=200)[firm]
        x = effect + 0.4 * rng.normal(size=2000)
        data = {"x": x, "y": 2 * x + effect + rng.normal(size=2000), "firm": firm}
        table = fwl.regress("y ~ x | firm", data, cluster="firm").binscatter("x", 10).table()
        truth = data["y"].mean() + 2 * (table.x_mean - x.mean())
        covered += list(truth.between(table.conf_low, table.conf_high))
        missed += list((table.estimate - truth).abs() > 2 * table.std_error)
    assert 0.91 < np.mean(covered) < 0.99 and np.mean(missed) > 0.3


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x", ("X",), "Did you mean 'x'"),
        ("y ~ x", (["x"],), "Name one numeric term"),
        ("y ~ x", ("x", 1), "at least 2"),
        ("y ~ x", ("x", 2.5), "whole number"),
        ("y ~ x", ("x", "auto"), "whole number"),
        ("y ~ x", ("x", [2, 1]), "rise"),
        ("y ~ x", ("x", ["a", "b"]), "list of numbers"),
        ("y ~ x", ("x", [1e9]), "one bin"),
        ("y ~ x", ("x", 10**9), "limit"),
        ("y ~ x", ("x", 400), "too few"),
        ("y ~ x | a", ("a",), "absorbed"),
        ("y ~ x + name", ("name",), "must be numeric"),
        ("y ~ z + I(x**2) | a[x]", ("x",), "slope of its own"),
        ("y ~ x + z + I(x*z)", ("x",), "as in x:z"),
        ("y ~ x + np.sin(x)", ("np.sin(x)",), "Bin by 'x'"),
        ("y ~ cl2 + wave", ("cl2",), "collinear with 'wave'"),
        ("y ~ [x ~ z]", ("x",), "reduced_form"),
    ],
)
def test_refusals(data, formula, arguments, message):
    fit = fwl.regress(formula, data.assign(name=np.where(data.z > 0, "p", "q"), wave=np.sin(3 * data.cl2)))
    with pytest.raises(fwl.FwlError, match=message):
        fit.binscatter(*arguments)


def test_summary_plot_and_command(tmp_path, capsys):
    fit = pickle.loads(pickle.dumps(fwl.regress("invest ~ value + capital | year", GRUNFELD)))
    binned = pickle.loads(pickle.dumps(fit.binscatter("value", 5)))
    table, ax = binned.table(), new_figure(5, 4, managed=False).add_subplot()
    binned.plot(ax)
    assert_close(ax.collections[0].get_offsets(), table[["x_mean", "estimate"]])
    assert_close(ax.lines[0].get_ydata(), table.fitted)
    assert "invest by bins of value" in binned.summary()
    app = application(["binscatter"], owns_process=False)
    options = ["--term", "value", "--bins", "5", "--format", "json", "--plot", str(tmp_path / "bins.png")]
    app(["binscatter", str(GRUNFELD), fit.formula, *options], standalone_mode=False)
    assert_close(pd.DataFrame(json.loads(capsys.readouterr().out)["bins"]).set_index("bin"), table)
    assert (tmp_path / "bins.png").exists()


def test_the_bins_of_an_added_variable_plot(data):
    partial, ax = fwl.regress("y ~ x + z | a", data).partial("x"), new_figure(5, 4, managed=False).add_subplot()
    bins = partial.bins(8)
    partial.plot(ax, bins=8)
    assert_close(ax.collections[0].get_offsets(), bins[["rx", "ry"]])
    assert_close(bins.weight, [50] * 8, 0.05)
    rows = pd.DataFrame({"rx": partial.rx, "ry": partial.ry}).sort_values("rx")
    assert_close(bins[["rx", "ry"]], rows.groupby(np.repeat(bins.index.to_numpy(), bins.weight.astype(int))).mean())


@pytest.mark.parametrize("code", ["x**2 / 100", "(x - 3)**3", "np.log(x)", "np.exp(x)", "1 / x", "np.sqrt(x)"])
def test_a_function_that_was_computed_beforehand_is_part_of_the_curve(data, code):
    data = data.assign(x=data.x - data.x.min() + 1)
    data["made"] = eval(code, {"np": np, "x": data.x}).astype(np.float32)
    made, written = (fwl.regress(f"y ~ x + z*{one} | a", data).binscatter("x", 5) for one in ("made", f"I({code})"))
    np.testing.assert_allclose(made.table(), written.table(), rtol=1e-4, atol=1e-5)


def test_a_control_that_is_only_close_to_a_function_is_held_fixed(data):
    data = data.assign(near=data.x**2 + 0.01 * data.z, rare=(data.x == data.x.max()) * 1.0)
    assert "own curve, from 'x'." in str(fwl.regress("y ~ x + near + rare", data).binscatter("x", 5))
