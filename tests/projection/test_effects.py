"""The projection on absorbed effects, apart from any regression, against the dummies written out."""

import designs
import numpy as np
import oracle
import pytest
from checks import assert_close

from fwl.columns.expansion import numeric_column
from fwl.data.sources.opening import open_source
from fwl.estimation.design import design_of
from fwl.formula.parse import parse_effects
from fwl.formula.variable import column
from fwl.projection.leverage import absorbed_leverage
from fwl.projection.sweep import rows_of
from fwl.sample.build import build_sample
from fwl.sample.scan import SampleRules

NAMES = ["x0", "x1", "y"]


@pytest.mark.parametrize(
    ("shape", "rows", "absorb", "direct"),
    [
        ("crossed", 240, ["a", "b", "c"], True),
        ("disconnected", 240, ["a[t]", "b"], True),
        ("mixed", 3600, ["a", "b"], False),
        ("chain", 3600, ["a", "b"], False),
    ],
)
def test_sweep_factor_rank_and_leverage(shape, rows, absorb, direct):
    frame = designs.draw(7, shape=shape, rows=rows, effects=3, weighting="analytic", missing=False).frame
    frame = frame[frame.w > 0]
    absorbed = parse_effects(" + ".join(absorb))
    recipe = SampleRules(tuple(map(column, NAMES)), effects=absorbed, weight=column("w"))
    sample = build_sample(open_source(frame, recipe.needs), recipe, drop_singletons=False, threads=1)
    factor = design_of(sample, [numeric_column(variable, sample) for variable in recipe.numbers], absorbed).factor
    effects = factor.swept.effects

    roots = np.sqrt(frame[["w"]].to_numpy())
    basis = oracle.decompose(oracle.dummies(frame, absorb) * roots)[0]
    columns = frame[NAMES].to_numpy() * roots
    left = columns - basis @ (basis.T @ columns)
    assert effects.solver.direct == direct
    assert effects.rank.value == basis.shape[1]
    assert_close(rows_of(factor.swept.reader, sample.partition(), np.eye(3)), left / roots)
    assert_close(factor.r.T @ factor.r, left.T @ left)
    assert_close(absorbed_leverage(effects), np.square(basis).sum(axis=1))
