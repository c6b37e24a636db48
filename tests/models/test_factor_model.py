"""`factor_model` against least squares under the constraints, with every dummy written out, a date at a time."""

import pickle
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close
from scipy.linalg import null_space

import fwl

TOLERANCE = 1e-9
FORMULA = "ret ~ size + value | industry + country"
WEIGHTED = {"time": "date", "weights": "w", "constrain": "cap"}


def draw(seed, dates=6, stocks=70, shuffled=True):
    """A ragged panel with gaps. Industry 'a' is listed from the third date on, and 'z' is one stock."""
    rng = np.random.default_rng(seed)
    date, stock = np.divmod(np.flatnonzero(rng.random(dates * stocks) < 0.9), stocks)
    rows = len(date)
    frame = pd.DataFrame({"date": 202001 + date, "stock": stock})
    frame["industry"] = np.array(["z", *rng.permutation(np.resize(list("abcde"), stocks - 1))])[stock]
    frame["country"] = rng.choice(["jp", "uk", "us"], stocks)[stock]
    frame["board"] = rng.integers(1, 3, stocks)[stock]
    frame["size"], frame["value"], frame["beta"] = 20 + rng.normal(size=rows), *rng.normal(size=(2, rows))
    frame["cap"] = rng.lognormal(20, 1.5, rows) * (rng.random(rows) > 0.05)
    frame["w"] = rng.uniform(0.2, 3, rows) * (rng.random(rows) > 0.02)
    frame["ret"] = rng.normal(size=dates)[date] + 0.3 * frame.value + (frame.industry == "b") + rng.normal(size=rows)
    for name in ("ret", "value", "cap", "industry"):
        frame.loc[rng.random(rows) < 0.02, name] = np.nan
    frame = frame[(frame.industry != "a") | (date > 1)]
    return frame.sample(frac=1, random_state=seed) if shuffled else frame


def by_hand(frame, styles, effects, weights=None, constrain=None):
    """Returns, specific returns, R² and portfolios. A factor is NaN where solutions of the problem disagree on it."""
    used = frame.dropna(subset=["ret", *styles, *effects, *filter(None, [constrain])])
    used = used[used[weights] > 0] if weights else used
    returns, r2, specific, portfolios = {}, {}, [], []
    for date, rows in used.groupby("date"):
        w = rows[weights].to_numpy() if weights else np.ones(len(rows))
        caps = rows[constrain].to_numpy() if constrain else w
        dummies = [pd.get_dummies(rows[name], prefix=name, prefix_sep="::", dtype=float) for name in effects]
        design = pd.concat([pd.Series(1.0, rows.index, name="Market"), rows[styles], *dummies], axis=1)
        constraints = [caps @ design.to_numpy() * design.columns.isin(own.columns) / caps.sum() for own in dummies]
        basis = null_space(np.array(constraints)) if effects else np.eye(design.shape[1])
        reduced = np.sqrt(w)[:, None] * design.to_numpy() @ basis
        mimicking = basis @ np.linalg.pinv(reduced, rcond=1e-10) * np.sqrt(w)
        specific.append(rows.ret - design @ (mimicking @ rows.ret))
        r2[date] = 1 - w @ specific[-1] ** 2 / (w @ (rows.ret - np.average(rows.ret, weights=w)) ** 2)
        mimicking[np.linalg.norm(basis @ null_space(reduced, rcond=1e-10), axis=1) > 1e-9] = np.nan
        returns[date] = pd.Series(mimicking @ rows.ret, design.columns)
        portfolios.append(pd.DataFrame(mimicking.T, rows.index, design.columns))
    by_row = (pd.concat(parts).reindex(frame.index) for parts in (specific, portfolios))
    return pd.DataFrame(returns).T, pd.Series(r2), *by_row


def assert_matches(model, expected, portfolios=None):
    returns, r2, specific, weights = expected
    found = model.returns()
    assert found.index.tolist() == returns.index.tolist()
    assert_close(found, returns[found.columns], TOLERANCE)
    assert_close(1 - model.by_period(statistics=True).r2, 1 - r2, TOLERANCE)
    assert_close(sources.to_pandas(model.specific()), specific, TOLERANCE)
    for factor in found.columns if portfolios is None else portfolios:
        np.testing.assert_allclose(sources.to_pandas(model.portfolio(factor)), weights[factor], rtol=0, atol=TOLERANCE)


@pytest.fixture(params=["normal equations", "factors"])
def either_solver(request, monkeypatch):
    """Run a test as users would, and again with every period in doubt."""
    if request.param == "factors":
        monkeypatch.setattr("fwl.projection.cross_sections.solve.SURVIVING", 4.0)


@pytest.mark.parametrize(
    ("styles", "effects", "options"),
    [
        (["size", "value"], ["industry", "country"], {"weights": "w", "constrain": "cap"}),
        (["value"], ["board", "industry", "country"], {"weights": "w"}),
        (["size", "value", "beta"], ["industry"], {"constrain": "cap"}),
        ([], ["country", "industry"], {}),
        (["size", "value"], [], {"weights": "w", "constrain": "cap"}),
        ([], [], {"weights": "w"}),
    ],
)
def test_it_matches_constrained_least_squares(styles, effects, options, either_solver):
    frame = draw(len(styles), shuffled=len(effects) != 1)
    formula = f"ret ~ {' + '.join(styles) or 1}" + (f" | {' + '.join(effects)}" if effects else "")
    model = fwl.factor_model(formula, frame, time="date", **options)
    levels = [f"{name}::{level}" for name in effects for level in sorted(frame[name].dropna().unique())]
    assert model.returns().columns.tolist() == ["Market", *styles, *levels]
    assert_matches(model, by_hand(frame, styles, effects, **options))


def test_blocks_threads_and_pickles_change_nothing(split_finely, monkeypatch, either_solver):
    split_finely()
    for module in ("design", "solve"):
        monkeypatch.setattr(f"fwl.projection.cross_sections.{module}.BLOCK_VALUES", 700)
    monkeypatch.setattr("fwl.projection.cross_sections.solve._BATCH_VALUES", 200)
    frame = draw(1, stocks=200)
    model = pickle.loads(pickle.dumps(fwl.factor_model(FORMULA, frame, **WEIGHTED, threads=3)))
    assert_matches(model, by_hand(frame, ["size", "value"], ["industry", "country"], "w", "cap"), ["country::uk"])


@pytest.mark.filterwarnings("ignore:Some factors are not identified")
@pytest.mark.parametrize("kind", [*sources.KINDS, "polars frame", "arrow"])
def test_every_source(kind, tmp_path, monkeypatch):
    import polars as pl

    frame = draw(2, shuffled=kind != "folder").reset_index(drop=True)
    frame.loc[frame.date == 202002, "size"] = 3.0
    frame["size"] = frame["size"].mask(frame.date == 202005, 2 * frame.value)
    frame["stock"] = ("s" + frame.stock.astype(str)).mask(frame.index % 40 == 0)
    if kind in sources.KINDS:
        data = sources.build(kind, frame, tmp_path, monkeypatch)
    else:
        data = pl.from_pandas(frame).to_arrow() if kind == "arrow" else pl.from_pandas(frame)
    model = fwl.factor_model(FORMULA, data, **WEIGHTED)
    expected = by_hand(frame, ["size", "value"], ["industry", "country"], "w", "cap")
    assert_matches(model, expected, ["industry::a"])
    assert_close(model.specific_variance("stock"), expected[2].groupby(frame.stock).var(), TOLERANCE)


def test_sums_survive_a_worker(monkeypatch):
    from fwl.projection.cross_sections.sums import PeriodSums

    merge, frame = PeriodSums.merge, draw(3, stocks=200, shuffled=False)
    expected = fwl.factor_model(FORMULA, frame, **WEIGHTED).returns()
    monkeypatch.setattr("fwl.threads.MIN_WORK", 1)
    monkeypatch.setattr(PeriodSums, "merge", lambda *both: merge(*pickle.loads(pickle.dumps(both))))
    assert_close(fwl.factor_model(FORMULA, frame, **WEIGHTED, threads=4).returns(), expected, 1e-12)


def test_portfolios_reproduce_the_returns_and_a_styles_is_its_residualised_exposure():
    frame = draw(4).dropna()
    model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    for factor, returns in model.returns().items():
        assert_close((model.portfolio(factor) * frame.ret).groupby(frame.date).sum(min_count=1), returns, TOLERANCE)
    left = fwl.residualize(frame, "value", controls="size", absorb="industry + country", weights="w", by="date").value
    expected = frame.w * left / (frame.w * left**2).groupby(frame.date).transform("sum")
    assert_close(model.portfolio("value"), expected, TOLERANCE)


def test_an_empty_industry_costs_only_itself_and_one_of_a_single_stock_fits_it():
    frame = draw(5)
    model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    gaps = model.unidentified()
    assert gaps[gaps.factor != "industry::z"].to_numpy().tolist() == [
        [202001, "industry::a", "no rows"],
        [202002, "industry::a", "no rows"],
    ]
    assert model.specific()[frame.industry == "z"].abs().max() < 1e-13


LEVELS = {f"industry::{level}" for level in "bcde"} | {"country::jp", "country::uk", "country::us"}
TIES = {
    "constant": (lambda f: f.assign(value=2.5), {"Market", "value"}, "'value' is constant"),
    "zero": (lambda f: f.assign(value=0.0), {"value"}, "'value' is constant"),
    "collinear": (lambda f: f.assign(value=f["size"] * 0.1), {"size", "value"}, "'value' is collinear with 'size'"),
    "by industry": (
        lambda f: f.assign(value=0.3 * (f.industry == "b")),
        {"Market", "value"} | {name for name in LEVELS if "industry" in name},
        "'value' is collinear with 'industry'",
    ),
    "centred by industry": (
        lambda f: f.assign(value=(f.industry == "b") / f.cap[f.industry == "b"].sum() * 1e9).assign(
            value=lambda g: g.value - (g.industry == "c") / g.cap[g.industry == "c"].sum() * 1e9
        ),
        {"value", "industry::b", "industry::c"},
        "'value' is collinear with 'industry'",
    ),
    "one country's industry": (
        lambda f: f.assign(country=np.where(f.industry == "b", "jp", f.country.replace("jp", "uk"))),
        LEVELS,
        "'country::jp' is collinear with 'industry'",
    ),
    "the same, without caps": (
        lambda f: f.assign(
            country=np.where(f.industry == "b", "jp", f.country.replace("jp", "uk")), cap=f.cap * (f.industry != "b")
        ),
        {"industry::b", "country::jp"},
        "'country::jp' is collinear with 'industry'",
    ),
}


@pytest.mark.parametrize("case", TIES)
def test_exactly_what_is_not_identified_is_nan(case):
    change, lost, reason = TIES[case]
    frame = draw(6).dropna().query("w > 0 and industry not in ['a', 'z']")
    frame = pd.concat([frame[frame.date != 202003], change(frame[frame.date == 202003])])
    with pytest.warns(fwl.FwlWarning, match="in 1 of 6 periods"):
        model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    gaps = model.unidentified()
    assert (set(gaps.period), set(gaps.factor), set(gaps.reason)) == ({202003}, lost, {reason})
    assert reason in model.summary()
    assert model.to_dict()["unidentified"] == {reason: 1}
    assert_matches(model, by_hand(frame, ["size", "value"], ["industry", "country"], "w", "cap"))


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("seed", range(4))
def test_thin_periods_identify_what_the_oracle_does(seed):
    frame = draw(seed, dates=12, stocks=12)
    model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    returns = by_hand(frame, ["size", "value"], ["industry", "country"], "w", "cap")[0]
    returns = returns[(returns.abs() > 1e-12).any(axis=1)]  # an effect's only level is 0 whatever the rows say
    assert_close(model.returns(), returns[model.returns().columns], 1e-7)


def test_collinearity_is_found_in_single_precision_and_units_do_not_matter():
    frame = draw(7).dropna()
    expected = fwl.factor_model(FORMULA, frame, **WEIGHTED).returns()
    scaled = frame.assign(value=frame.value * 1e-12, size=frame["size"] * 1e9, w=frame.w * 1e-9, cap=frame.cap * 1e9)
    found = fwl.factor_model(FORMULA, scaled, **WEIGHTED).returns()
    assert_close(found.assign(value=found.value * 1e-12, size=found["size"] * 1e9), expected, TOLERANCE)
    single = frame.assign(both=frame.value + frame.beta).astype(dict.fromkeys(["value", "beta", "both"], "float32"))
    with pytest.warns(fwl.FwlWarning, match="'both' is collinear with 'value', 'beta'"):
        model = fwl.factor_model("ret ~ value + beta + both | industry + country", single, **WEIGHTED)
    assert model.coef().index[model.coef().isna()].tolist() == ["value", "beta", "both"]


def test_an_exact_fit_has_no_returns_of_rounding_error_to_test(either_solver):
    model = fwl.factor_model(FORMULA, draw(7).eval("ret = 1 + 2 * value"), **WEIGHTED)
    assert_close(model.coef()[["Market", "value"]], [1, 2], TOLERANCE)
    assert not model.returns().drop(columns=["Market", "value"]).any(axis=None)


def test_caps_that_are_missing_zero_or_negative():
    frame = draw(8).dropna().query("w > 0")
    expected = fwl.factor_model(FORMULA, frame, **WEIGHTED).returns()
    caps = frame.cap.mask(frame.date == 202003, 0.0).mask(frame.date == 202004)
    with pytest.warns(fwl.FwlWarning, match="'cap' is zero in every row"):
        model = fwl.factor_model(FORMULA, frame.assign(cap=caps), **WEIGHTED)
    assert model.skipped == {202004: "no usable rows"}
    assert_close(model.returns().loc[202003].dropna(), expected.loc[202003, ["size", "value"]], TOLERANCE)
    assert model.specific().isna().equals(frame.date == 202004)
    assert model.portfolio("value").isna().equals(frame.date == 202004)
    with pytest.raises(fwl.FwlError, match="cannot be negative, but 'cap' is -1 at position 0"):
        fwl.factor_model(FORMULA, frame.assign(cap=-1.0), **WEIGHTED)


def test_controls_are_unreported_factors_and_a_category_is_an_effect_wherever_it_stands():
    frame = draw(9)
    full = fwl.factor_model(FORMULA, frame, **WEIGHTED).returns()
    short = fwl.factor_model("ret ~ value | industry", frame, controls="size + I(2 * size) + country", **WEIGHTED)
    assert not short.returns().filter(regex="size|country").size
    assert_close(short.returns(), full[short.returns().columns], TOLERANCE)
    written_left = fwl.factor_model("ret ~ size + value + C(industry) | country", frame, **WEIGHTED)
    pd.testing.assert_frame_equal(written_left.returns(), full)


@pytest.mark.parametrize("term", ["i(board, ref=1)", "C(board, Treatment(1))", "i(board, beta, ref=1)"])
def test_a_category_with_a_coding_of_its_own_gives_styles(term):
    frame = draw(9)
    by_column = frame.assign(second=(frame.board == 2) * (frame.beta if "beta" in term else 1.0))
    expected = fwl.factor_model("ret ~ second | industry", by_column, **WEIGHTED).returns()
    assert_close(fwl.factor_model(f"ret ~ {term} | industry", frame, **WEIGHTED).returns(), expected, TOLERANCE)


def test_transforms_are_learnt_in_each_period():
    frame = draw(10).dropna()
    centred = frame.assign(size=frame["size"] - frame.groupby("date")["size"].transform("mean"))
    model = fwl.factor_model("ret ~ center(size) | industry", frame, time="date")
    assert_close(model.returns(), fwl.factor_model("ret ~ size | industry", centred, time="date").returns(), TOLERANCE)
    by_date = frame.groupby("date")["size"]
    ranked = frame.assign(size=(by_date.rank() - 0.5) / by_date.transform("count"))
    model = fwl.factor_model("ret ~ rank(size) | industry", frame, time="date")
    assert_close(model.returns(), fwl.factor_model("ret ~ size | industry", ranked, time="date").returns(), TOLERANCE)


@pytest.mark.filterwarnings("ignore:Some factors are not identified")
@pytest.mark.parametrize("seed", range(5))
def test_later_dates_change_no_earlier_value(seed):
    frame, formula = draw(seed), "ret ~ scale(size) + value + beta | industry + country"
    last = 202001 + seed
    later = frame.date > last
    # Early on one style repeats another. Later the units change, and countries come to outnumber the industries.
    frame["beta"] = (frame.beta * 1e9).where(later, frame.value if seed % 2 else frame.beta)
    frame["country"] = frame.country.where(~later, "c" + (frame.stock % 9).astype(str))
    early, whole = (fwl.factor_model(formula, rows, **WEIGHTED) for rows in (frame[~later], frame))
    known = early.returns().columns
    assert_close(whole.returns().loc[:last, known], early.returns(), 1e-11)
    assert whole.returns().loc[:last].drop(columns=known).isna().all(axis=None)
    assert_close(whole.specific()[~later], early.specific(), 1e-11)
    for factor in ("Market", "scale(size)", "industry::b", "country::uk"):
        assert_close(whole.portfolio(factor)[~later], early.portfolio(factor), 1e-11)


@pytest.mark.parametrize("options", [{}, {"lags": 0}, {"lags": 3}, {"horizon": 3}])
def test_a_styles_test_is_that_of_fama_macbeth(options):
    frame = draw(11, dates=30, stocks=40).query("date != 202007")
    model = fwl.factor_model("ret ~ size + value | industry", frame, time="date", weights="w", **options)
    other = fwl.fama_macbeth("ret ~ size + value | industry", frame, time="date", weights="w", **options)
    assert_close(model.tidy().iloc[1:3, 1:], other.tidy().iloc[:, 1:], TOLERANCE)
    assert other.to_dict().keys() <= model.to_dict().keys()
    assert (model.nobs, model.periods) == (other.nobs, other.periods)


def test_the_tests_of_means_have_their_size():
    rejections = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "factor_size.py"))["rejections"]
    assert 0.03 < np.mean(list(rejections(periods=120, horizon=1, draws=60, seed=0).values())) < 0.085


def test_a_period_of_one_stray_row_is_skipped():
    """Its industry's return is zero by the constraint alone, and its specific return would dilute the stock's risk."""
    frame = draw(3)
    stray = frame.dropna().head(1).assign(date=frame.date.max() + 1).set_axis([-1])
    with pytest.warns(fwl.FwlWarning, match="Skipped 1 period.*too few rows"):
        model = fwl.factor_model(FORMULA, pd.concat([frame, stray]), time="date")
    assert np.isnan(model.specific()[-1])
    assert_close(model.returns(), fwl.factor_model(FORMULA, frame, time="date").returns())


def test_the_plot_shows_dates_in_their_own_time_zone():
    from matplotlib.figure import Figure

    frame = draw(3)
    days = pd.Timestamp("2021-01-04", tz="Asia/Tokyo") + pd.to_timedelta(frame.date - frame.date.min(), "D")
    ax = Figure().add_subplot()
    fwl.factor_model(FORMULA, frame.assign(date=days), time="date").plot(ax=ax)
    assert ax.get_xticklabels()[0].get_text() == "04"
    assert ax.get_xticks()[0] == pytest.approx(ax.get_xlim()[0], abs=1e-6)


def test_one_period_and_periods_under_min_size():
    frame = draw(12)
    one = fwl.factor_model(FORMULA, frame[frame.date == 202004], **WEIGHTED)
    assert one.coef().notna().all()
    assert one.se().isna().all()
    assert one.covariance().isna().all(axis=None)
    assert "none from one period" in one.summary()
    thin = frame[(frame.date != 202004) | (frame.stock < 20)]
    model = fwl.factor_model(FORMULA, thin, **WEIGHTED, min_size=30)
    assert model.skipped == {202004: "fewer rows than min_size"}
    assert model.specific()[thin.date == 202004].isna().all()


@pytest.mark.parametrize("dates", [8, 60])
def test_the_covariance_is_positive_semi_definite_and_keeps_what_has_no_gaps(dates):
    frame = draw(13, dates=dates)
    frame = frame[(frame.industry != "b") | (frame.date < 202005)]
    model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    returns, covariance = model.returns(), model.covariance()
    assert np.linalg.eigvalsh(returns.cov().fillna(0))[0] < -1e-3
    assert np.linalg.eigvalsh(covariance)[0] > -1e-12
    assert_close(np.diag(covariance), returns.var(), TOLERANCE)
    complete = returns.dropna(axis=1).columns
    assert_close(covariance.loc[complete, complete], returns[complete].cov(), TOLERANCE)


def test_gaps_do_not_shrink_a_covariance_that_is_possible():
    from fwl.linalg.gappy_covariance import gappy_covariance

    series = np.random.default_rng(0).normal(size=(400, 4)) @ (np.eye(4) + 0.2)
    series[:300, 1], series[1:, 3] = np.nan, np.nan
    assert_close(gappy_covariance(series), pd.DataFrame(series).cov(), TOLERANCE)


@pytest.mark.parametrize("fit", [fwl.factor_model, fwl.fama_macbeth])
def test_the_plot_magnifies_a_term_of_small_units(fit):
    frame = draw(14, dates=20)
    result = fit("ret ~ beta + value", frame.assign(beta=frame.beta * 1e6), time="date")
    figure = result.plot(["value", "beta"], ax=plt.Figure().add_subplot())
    figure.canvas.draw()
    large, small = (line.get_ydata() for line in figure.axes[0].lines[1:])
    assert np.ptp([0, *large]) / 2.5 <= np.ptp([0, *small]) <= np.ptp([0, *large])
    entry = figure.axes[0].get_legend().get_texts()[1].get_text()
    scale = float(entry.split("\N{MULTIPLICATION SIGN}")[1].split()[0].replace(",", ""))
    assert_close(small / scale, result.by_period().beta.cumsum())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("ret ~ 0 + size | industry", {}, "always has the factor 'Market'"),
        ("ret ~ size | industry + date", {}, "leave 'date' out"),
        ("ret ~ size | industry[beta]", {}, r"add the term beta:C\(industry\)"),
        ("ret ~ [size ~ beta] | industry", {}, "no instruments"),
        ("ret ~ size | beta", {}, "continuous number"),
        ("ret ~ Market | industry", {}, "Two factors would be called 'Market'"),
        (FORMULA, {"constrain": True}, "constrain must name a column"),
        (FORMULA, {"constrain": "caps"}, "Did you mean 'cap'"),
        (FORMULA, {"constrain": "country"}, "must be numeric"),
        (FORMULA, {"min_size": 1000}, "No factor is identified in any period of 'date': fewer rows than min_size"),
        (FORMULA, {"lags": 9}, "needs at least 10"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.factor_model(formula, draw(0).eval("Market = beta"), time="date", **options)


def test_refusals_after_the_fit(monkeypatch):
    frame = draw(0)
    model = fwl.factor_model(FORMULA, frame, **WEIGHTED)
    for factor, message in [("market", "mean 'Market'"), ("uk", "'country::uk'"), (["size"], "name of one factor")]:
        with pytest.raises(fwl.FwlError, match=message):
            model.portfolio(factor)
    monkeypatch.setattr("fwl.projection.cross_sections.sums.MOST_VALUES", 100)
    with pytest.raises(fwl.FwlError, match="6 levels of 'industry'"):
        fwl.factor_model(FORMULA, frame, **WEIGHTED)


def test_the_command_writes_what_the_library_gives(tmp_path, monkeypatch, capsys):
    from fwl.cli import main

    monkeypatch.chdir(tmp_path)
    frame = draw(15)
    frame.to_csv("panel.csv", index=False)
    options = "--time date --weights w --constrain cap -o returns.csv --specific rows.csv --portfolio industry::b"
    more = "--covariance cov.csv --specific-variance var.csv --by stock"
    with pytest.raises(SystemExit) as stop:
        main(["factor-model", "panel.csv", FORMULA, *options.split(), *more.split()])
    assert not stop.value.code
    assert "sum to zero, weighted by cap" in capsys.readouterr().out
    model, rows = fwl.factor_model(FORMULA, frame, **WEIGHTED), pd.read_csv("rows.csv")
    assert_close(pd.read_csv("returns.csv", index_col="date"), model.by_period(statistics=True))
    assert_close(pd.read_csv("cov.csv", index_col="factor"), model.covariance())
    assert_close(pd.read_csv("var.csv").specific_variance, model.specific_variance("stock"))
    assert_close(rows.specific, model.specific())
    assert_close(rows["industry::b_weight"], model.portfolio("industry::b"))
