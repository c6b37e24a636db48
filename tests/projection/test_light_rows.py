"""Effects that hang on rows of tiny weight are right in every row, or refused."""

import numpy as np
import oracle
import pandas as pd
import pytest

import fwl
from fwl.projection import effects
from fwl.projection.null_space import NullSpace

FORMULA = "y ~ x | a + b"
# Rows and levels that reach the dense inverse and conjugate gradients.
SIZES = {"direct": (1000, 7, 5), "iterative": (6000, 150, 120)}


def two_blocks(seed, weight, rows, first_levels, second_levels):
    """Two blocks whose effects differ by 50, joined by just the first two rows."""
    rng = np.random.default_rng(seed)
    block = rng.integers(2, size=rows)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.uniform(0.5, 2, rows)})
    frame["a"] = rng.integers(first_levels, size=rows) + 1000 * block
    frame["b"] = rng.integers(second_levels, size=rows) + 1000 * block
    frame.loc[:1, ["a", "b", "w"]] = [[0, 1000, weight], [1, 1001, 3 * weight]]
    return frame.assign(y=frame.x + rng.normal(size=rows) + 50 * (frame.b >= 1000))


def in_the_limit(frame):
    """Residuals as the two rows' weight goes to zero: each block is fitted alone, and they then set the gap."""
    design = np.column_stack([frame.x, pd.get_dummies(frame.a), pd.get_dummies(frame.b)]).astype(float)
    roots = np.sqrt(frame.w.to_numpy())
    slopes = np.linalg.lstsq((design * roots[:, None])[2:], (frame.y * roots)[2:], rcond=1e-10)[0]
    residuals = frame.y.to_numpy() - design @ slopes
    residuals[:2] -= np.average(residuals[:2], weights=frame.w[:2])
    return residuals


@pytest.mark.parametrize("weight", [1e-7, 1e-8, 1e-10, 1e-13, 1e-20])
@pytest.mark.parametrize("size", SIZES)
def test_two_blocks_are_right_or_refused(size, weight):
    frame = two_blocks(1, weight, *SIZES[size])
    try:
        fit = fwl.regress(FORMULA, frame, weights="w")
    except fwl.FwlError as error:
        assert weight < 1e-8 and "tiny weight" in str(error)
        return
    np.testing.assert_allclose(fit.resid(), in_the_limit(frame), rtol=0, atol=1e-5)
    np.testing.assert_allclose(fit.predict(frame), fit.fitted(), rtol=0, atol=1e-5)
    try:
        leverage = fit.leverage()
    except fwl.FwlError as error:
        assert "tiny weight" in str(error)
        return
    np.testing.assert_allclose(leverage[:2], [0.25, 0.75], rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", SIZES)
def test_residualize_with_two_blocks(size):
    frame = two_blocks(2, 1e-8, *SIZES[size])
    out = fwl.residualize(frame, "y", controls="x", absorb="a + b", weights="w")
    np.testing.assert_allclose(out.y, in_the_limit(frame), rtol=0, atol=1e-5)


@pytest.mark.parametrize("orders", [4, 8, 12])
def test_a_chain_with_weights_of_every_size(orders):
    # A mover is the only link between two firms and is fitted exactly, whatever the weights.
    firms, rng = 25_000, np.random.default_rng(orders)
    firm = (np.arange(firms)[:, None] + [0, 0, 0, 0, 0, 1]).ravel()[:-2]
    frame = pd.DataFrame({"a": np.arange(len(firm)) // 2, "b": firm, "w": 10 ** rng.uniform(-orders, 0, len(firm))})
    frame["y"] = rng.normal(size=len(firm)) + rng.normal(size=firms)[firm]
    means = (frame.y * frame.w).groupby(frame.a).transform("sum") / frame.w.groupby(frame.a).transform("sum")
    expected = (frame.y - means) * (frame.groupby("a").b.transform("nunique") == 1)
    try:
        fit = fwl.regress("y ~ 1 | a + b", frame, weights="w")
    except fwl.FwlError:
        assert orders > 4
        return
    np.testing.assert_allclose(fit.resid(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("firms", "dates"), [(2000, 40), (150, 400)])
@pytest.mark.parametrize("absorbed", ["firm + date", "firm + date + style", "firm + industry^date"])
def test_cap_weights_need_no_trial(firms, dates, absorbed, monkeypatch):
    monkeypatch.setattr(effects, "count_sweeps", lambda *_: pytest.fail("The solver was put on trial."))
    rng = np.random.default_rng(0)
    firm, date = np.divmod(np.flatnonzero(rng.random(firms * dates) < 0.8), dates)
    frame = pd.DataFrame({"firm": firm, "date": date, "industry": firm % 5, "style": rng.integers(9, size=len(firm))})
    frame["cap"] = 3e8 * np.exp(2.2 * rng.normal(size=firms)[firm] + 0.3 * rng.normal(size=len(firm)))
    frame["x"], frame["y"] = rng.normal(size=(2, len(firm)))
    assert frame.cap.max() > 1e5 * frame.cap.min()
    residuals = fwl.regress(f"y ~ x | {absorbed}", frame, weights="cap").resid()
    means = (residuals * frame.cap).groupby(firm).sum() / frame.cap.groupby(firm).sum()
    assert means.abs().max() < 1e-8


def test_a_group_whose_weights_are_all_tiny_is_solved_apart():
    rng, rows = np.random.default_rng(0), 4000
    frame = pd.DataFrame({"g": np.arange(rows) % 2, "p": rng.integers(200, size=rows), "s": rng.normal(size=rows)})
    frame = frame.assign(q=rng.integers(200, size=rows), w=np.where(frame.g, 1e-30, 1.0))
    out = fwl.residualize(frame, "s", absorb="p + q", by="g", weights="w")
    np.testing.assert_allclose(out, fwl.residualize(frame, "s", absorb="p + q", by="g"), rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(24))
def test_random_links_keep_the_rank_and_fit_a_lone_bridge(seed):
    # Without the first row the design loses rank, so that row is fitted exactly and changes nothing else.
    absorb = [["a", "b"], ["a", "b", "c"], ["a[t]", "b"], ["a", "b[t]"]][seed % 4]
    weight = [1e-6, 1e-8, 1e-11][seed % 3]
    frame = two_blocks(seed, weight, 400, 12, 6).drop(index=1)
    rng = np.random.default_rng(seed)
    frame = frame.assign(c=rng.integers(3, size=len(frame)), t=rng.normal(size=len(frame)))
    ref = oracle.fit(frame.assign(w=frame.w.clip(lower=0.5)), "y", ["x"], absorb=absorb, weights="w")
    try:
        fit = fwl.regress(f"y ~ x | {' + '.join(absorb)}", frame, weights="w")
    except fwl.FwlError as error:
        assert weight < 1e-6 and "tiny weight" in str(error)
        return
    assert fit.df_resid == ref.df_resid
    np.testing.assert_allclose(fit.resid(), ref.resid, rtol=0, atol=1e-5)


def test_a_false_null_direction_is_refused(monkeypatch):
    frame = two_blocks(0, 1e-6, 400, 12, 6).assign(t=lambda frame: np.sin(frame.index))
    fwl.regress("y ~ x | a[t] + b", frame, weights="w")
    # Moving the second block's levels together changes only the two light rows.
    second_block = np.repeat([[0.0], [1.0]], 6, axis=0)
    monkeypatch.setattr(effects, "probe_null_space", lambda *_: NullSpace(constants=1, further=second_block))
    with pytest.raises(fwl.FwlError, match="tiny weight"):
        fwl.regress("y ~ x | a[t] + b", frame.sort_values("b"), weights="w")
