"""A few signals with nothing absorbed, which are summed column by column."""

import numpy as np
import panels
import pytest

import fwl

pytestmark = pytest.mark.filterwarnings("ignore:The result is NaN")


@pytest.mark.parametrize("order", ["date", "stock", "shuffled"])
@pytest.mark.parametrize(("model", "weights"), [("constant", None), ("controls", None), ("controls", "w")])
def test_residuals_and_slopes_are_as_by_hand(order, model, weights, small_blocks):
    small_blocks(120_000)
    frame = panels.draw(0, dates=9, stocks=800, order=order, holes=bool(weights))
    frame["b"] += 1e3
    options = panels.MODELS[model][0] | {"by": "date", "weights": weights}
    found = fwl.residualize(frame, panels.SIGNALS, **options)
    for signal in panels.SIGNALS:
        expected = panels.residuals(frame, model, signal, "date", weights)
        np.testing.assert_allclose(found[signal], expected, rtol=0, atol=1e-9)
    # With more signals than that, the columns are laid out row by row.
    few, many = (fwl.screen_periods(frame, "y", ["s1", *more], **options) for more in ([], ["s0", "s2", "s3", "y2"]))
    figures = ["nobs", "slope", "ic", "rank_ic"]
    np.testing.assert_allclose(few[figures], many[many.term == "s1"][figures], rtol=0, atol=1e-12)
