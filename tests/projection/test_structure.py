"""One structure under many weights, and the effects' products and solves on plain arrays, against the dummies."""

import designs
import numpy as np
import oracle
import pytest
from checks import assert_close

from fwl.data.sources.opening import open_source
from fwl.formula.parse import parse_effects
from fwl.formula.variable import column
from fwl.projection import cell_order, structure
from fwl.projection.rank import Rank
from fwl.projection.schur import Schur
from fwl.projection.structure import effects_of, rank_of_intercepts, structure_of
from fwl.sample.build import build_sample
from fwl.sample.cells import cells_of
from fwl.sample.scan import SampleRules

MODELS = {
    "one": ("crossed", 240, ["a"]),
    "direct": ("crossed", 240, ["a", "b", "c"]),
    "nested": ("nested", 240, ["a", "b", "c"]),
    "slopes": ("disconnected", 240, ["a[t]", "b"]),
    "later slopes": ("crossed", 240, ["a", "b[t]", "c[t]"]),
    "iterative": ("mixed", 2400, ["a", "b"]),
    "thin": ("chain", 2400, ["a", "b"]),
}


def sample_of(data, absorbed):
    rules = SampleRules((column("y"),), effects=absorbed, weight=column("w"))
    return build_sample(open_source(data, rules.needs), rules, drop_singletons=False, threads=1)


def model(name):
    """Shuffled rows, their sample, its effects, and their dummies written out."""
    shape, rows, absorb = MODELS[name]
    frame = designs.draw(7, shape=shape, rows=rows, effects=3, weighting="analytic", missing=False).frame
    frame = frame[frame.w > 0].sample(frac=1, random_state=0)
    absorbed = parse_effects(" + ".join(absorb))
    return frame, sample_of(frame, absorbed), absorbed, oracle.dummies(frame, absorb)


def fitted(dummies, weights, values):
    roots = np.sqrt(weights)[:, None]
    basis = oracle.decompose(dummies * roots)[0]
    return basis @ (basis.T @ (values * roots)) / roots


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: calls.append(args) or original(*args, **named))
    return calls


@pytest.mark.parametrize("name", MODELS)
def test_one_structure_fits_under_any_weights(name):
    frame, sample, absorbed, dummies = model(name)
    rng, shared = np.random.default_rng(0), structure_of(sample, absorbed)
    values = rng.normal(size=(len(frame), 3))
    choices = [rng.lognormal(size=len(frame)), None, rng.integers(1, 9, len(frame))]
    # All are made first, so that one would show if it disturbed another.
    for weights, effects in [(weights, shared.weighted(weights)) for weights in choices]:
        weights = np.ones(len(frame)) if weights is None else weights
        expected = fitted(dummies, weights, values)
        table = effects.solve(effects.adjoint(values * weights[:, None]), weights @ values**2)
        assert table.shape == (effects.layout.height, 3)
        assert_close(effects.apply(table), expected)
        assert_close(effects.apply(effects.fit(values[:, 1])), expected[:, 1])
        assert effects.rank.value == oracle.rank(dummies)
    assert rank_of_intercepts(sample, absorbed) == oracle.rank(oracle.dummies(frame, MODELS[name][2], slopes=False))


@pytest.mark.parametrize("count", [1, 2, 3, 17])
def test_apply_and_adjoint_are_the_dummies(count):
    frame, sample, absorbed, _ = model("later slopes")
    effects, rng = effects_of(sample, absorbed), np.random.default_rng(count)
    table, values = rng.normal(size=(effects.layout.height, count)), rng.normal(size=(count, len(frame))).T
    expected = np.zeros(len(frame))
    for one in absorbed:
        codes = cells_of(sample).effects[one].codes
        intercepts, *slopes = effects.layout.natural(one, table[:, -1])
        expected += intercepts[codes] + sum(slope[codes] * frame.t.to_numpy() for slope in slopes)
    assert_close(effects.apply(table)[:, -1], expected)
    assert_close(effects.apply(table[:, -1]), expected)
    assert_close(effects.adjoint(values), effects.apply(np.eye(len(table))).T @ values)
    assert_close(effects.adjoint(values[:, 0]), effects.adjoint(values)[:, 0])


def test_new_weights_repeat_no_work_on_the_structure(monkeypatch):
    frame, sample, absorbed, _ = model("iterative")
    first = effects_of(sample, absorbed)
    first.fit(frame.y.to_numpy())
    rank = first.rank
    monkeypatch.setattr(structure, "find_parents", None)
    monkeypatch.setattr(structure, "intercept_rank", None)
    moves = count_calls(monkeypatch, cell_order, "regroup")

    unweighted = effects_of(sample.with_weights(None), absorbed)
    unweighted.fit(frame.y.to_numpy())
    assert unweighted.structure is first.structure and unweighted.weights is None
    assert unweighted.rank == rank and not moves
    first.structure.weighted(np.sqrt(first.weights)).fit(frame.y.to_numpy())
    assert len(moves) == 1  # the weights themselves


def test_streamed_cells_share_a_structure_only_if_they_are_the_same(monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", -1)
    frame, _, absorbed, _ = model("direct")
    sample = sample_of(dd.from_pandas(frame.reset_index(drop=True), npartitions=3), absorbed)
    assert sample.streamed
    first = structure_of(sample, absorbed)
    assert structure_of(sample.with_weights(None), absorbed) is first
    reordered = sample.with_weights(None)
    codes = cells_of(reordered).effects[absorbed[0]].codes
    codes[:] = np.roll(codes, 1)
    assert structure_of(reordered, absorbed) is not first


def test_a_warm_start_or_a_loose_tolerance_saves_iterations(monkeypatch):
    frame, sample, absorbed, dummies = model("iterative")
    effects, weights, y = effects_of(sample, absorbed), frame.w.to_numpy(), frame.y.to_numpy()
    expected = fitted(dummies, weights, y[:, None])[:, 0]
    sums = effects.adjoint(weights * y)
    near = effects.structure.weighted(weights * (1 + 1e-5 * np.sin(np.arange(len(y))))).fit(y)
    given = sums.copy(), near.copy()
    products = count_calls(monkeypatch, Schur, "multiply")

    def solve(**options):
        products.clear()
        return effects.apply(effects.solve(sums, weights @ y**2, **options)), len(products)

    cold, warm, loose = solve(), solve(start=near), solve(tolerance=1e-4)
    assert_close(warm[0], expected)
    assert_close(loose[0], expected, 1e-3)
    assert max(warm[1], loose[1]) < 0.7 * cold[1]
    np.testing.assert_array_equal((sums, near), given)


@pytest.mark.parametrize("name", ["direct", "slopes", "thin"])
def test_free_directions_change_no_row(name):
    _, sample, absorbed, _ = model(name)
    effects = effects_of(sample, absorbed)
    assert np.abs(effects.apply(effects.free_directions)).max() < 1e-8 * np.abs(effects.free_directions).max()


def test_wrong_shapes_and_weights_are_refused():
    frame, sample, absorbed, _ = model("direct")
    effects = effects_of(sample, absorbed)
    for weights in (np.ones(5), np.arange(len(frame)), np.full(len(frame), np.nan)):
        with pytest.raises(ValueError, match="positive weight for each"):
            effects.structure.weighted(weights)
    for method in (effects.apply, effects.adjoint, effects.fit, lambda sums: effects.solve(sums, 1.0)):
        with pytest.raises(ValueError, match="Expected a vector or a matrix"):
            method(np.ones(5))


def test_a_coarse_effect_with_a_slope_is_not_nested():
    frame = model("direct")[0].assign(coarse=lambda frame: frame.a % 3)
    absorbed = parse_effects("a + coarse[t]")
    assert effects_of(sample_of(frame, absorbed), absorbed).rank.value == frame.a.nunique() + 3


def test_intercepts_nest_once_slopes_are_left_aside():
    frame = model("direct")[0]
    absorbed = parse_effects("b^c + b[t] + c[t]")
    shared = structure_of(sample_of(frame, absorbed), absorbed)
    assert len(shared.effects) == 3
    assert shared.rank_without_slopes == Rank(frame.groupby(["b", "c"]).ngroups, exact=True)
