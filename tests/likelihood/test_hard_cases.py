"""Units, huge offsets, outcomes over many orders of magnitude and thin graphs."""

import numpy as np
import pandas as pd
import pytest
from choices import FAMILIES, PANEL, close, fit

import fwl
from fwl.estimation.likelihood.chord import chord_step

MODEL = "x + z | unit + half"


@pytest.fixture(params=["dense start", "general"], autouse=True)
def either_start(request, monkeypatch):
    if request.param == "general":
        monkeypatch.setattr("fwl.estimation.likelihood.small._MOST_VALUES", 0)


@pytest.mark.parametrize("scale", [1e-15, 1e6])
@pytest.mark.parametrize("model", ["x + z", MODEL, "x + z | unit + half[t]"])
def test_the_outcomes_unit_changes_no_slope(model, scale):
    plain, scaled = (fit("poisson", model, PANEL.assign(count=PANEL["count"] * by)) for by in (1, scale))
    close(scaled.coef()[["x", "z"]], plain.coef()[["x", "z"]], rtol=1e-10)
    close(scaled.se()[["x", "z"]], plain.se()[["x", "z"]])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_huge_offset_that_the_model_spans(family):
    plain = fit(family, MODEL)
    moved = fit(family, MODEL, PANEL.assign(big=1e6 + 300 * PANEL.unit + 20 * PANEL.x), offset="big")
    close(moved.coef() + np.array([20, 0]), plain.coef())
    close(moved.se(), plain.se())


@pytest.mark.parametrize("family", FAMILIES)
def test_far_and_nearly_collinear_terms(family):
    plain, near = fit(family, MODEL), fit(family, MODEL, PANEL.assign(x=PANEL.x + 1e4, z=PANEL.x + 1e-6 * PANEL.z))
    close(near.coef()["z"] * 1e-6, plain.coef()["z"], rtol=1e-4)  # x + 1e4 has lost so many digits


@pytest.mark.parametrize("spreads", [(1, 1), (3, 3), (8, 1), (1, 5)], ids=str)
@pytest.mark.parametrize("ring", [False, True])
def test_every_level_is_fitted_however_light(ring, spreads):
    rng, rows, firms = np.random.default_rng(0), 4000, 100
    worker = np.arange(rows) // 8
    firm = (worker // 5 + rng.integers(0, 2, rows)) % firms if ring else rng.integers(0, firms, rows)
    frame = pd.DataFrame({"worker": worker, "firm": firm, "x": rng.normal(size=rows)})
    effects = spreads[0] * rng.normal(size=rows)[worker] + spreads[1] * rng.normal(size=firms)[firm]
    frame["y"] = np.exp(0.3 * frame.x + effects + rng.normal(size=rows))
    scores = fwl.poisson("y ~ x | worker + firm", frame).resid()
    assert abs(scores @ frame.x) < 1e-9 * frame.y.sum()
    for ids in (worker, firm):
        assert (scores.groupby(ids).sum().abs() < 1e-6 * frame.y.groupby(ids).sum()).all()


def test_it_refuses_and_never_returns_unconverged(monkeypatch):
    monkeypatch.setattr("fwl.estimation.likelihood.newton._MOST_STEPS", 2)
    with pytest.raises(fwl.FwlError, match="did not converge"):
        fit("poisson", "x + z")


@pytest.mark.parametrize("options", [{}, {"weights": "w", "offset": "off"}])
def test_a_chord_step_lands_near_where_newtons_would(options, monkeypatch):
    def watched(problem, design, point):
        if nearer := chord_step(problem, design, point):
            steps.append([index.rows(design.sample.partition()) for index in (point.index, nearer)])
        return nearer

    steps = []
    monkeypatch.setattr("fwl.estimation.likelihood.small._MOST_VALUES", 0)
    monkeypatch.setattr("fwl.estimation.likelihood.chord._WORTH_A_STEP", 1e-12)
    monkeypatch.setattr("fwl.estimation.likelihood.newton.chord_step", watched)
    best = fit("logit", MODEL, **options).fitted("link").to_numpy()
    before, after = np.abs(steps[0] - best).max(axis=1)
    assert after < before / 30
