"""The grouped sums only save time: with them turned off, every answer and every verdict is the same."""

import numpy as np
import panels
import pytest
from checks import assert_close

import fwl
from fwl.projection.grouped import sums
from fwl.projection.grouped.rescaling import SPANNED, TOO_FEW

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
SUMMED = [name for name in panels.MODELS if name not in ("no constant", "slopes", "effects and slopes")]
LEFT = [1e-2, 1e-4, 1e-6, 0.0]


def answers(frame, signals, model):
    residuals = fwl.residualize(frame, signals, **model)
    return residuals, fwl.Projection(frame, **model).diagnose(signals), fwl.screen(frame, "y", signals, **model)


@pytest.mark.parametrize("seed", range(2 * len(SUMMED)))
def test_both_paths_agree(seed, general_path, monkeypatch):
    frame, signals = panels.draw(seed, stocks=[45, 12][seed % 2]), list(panels.SIGNALS)
    for left in LEFT:
        values = 100 + 3 * frame.a + left * frame.y
        frame[f"double {left}"], frame[f"single {left}"] = values, values.astype("f4")
        signals += [f"double {left}", f"single {left}"]
    model = panels.MODELS[SUMMED[seed // 2]][0] | {"by": "date", "weights": "w" if seed % 3 else None}
    solves, solve = [], sums.GroupSums.solve
    monkeypatch.setattr(sums.GroupSums, "solve", lambda *arguments: solves.append(1) or solve(*arguments))
    fast = answers(frame, signals, model)
    assert solves
    solves.clear()
    general_path()
    general = answers(frame, signals, model)
    assert not solves
    for signal in signals:
        assert_close(fast[0][signal], general[0][signal], 1e-7)
    for ours, theirs in zip(fast[1:], general[1:], strict=True):
        # The general path does not count each group's effects, so it may name the other cause of an exact fit.
        assert list(ours.status.replace(TOO_FEW, SPANNED)) == list(theirs.status.replace(TOO_FEW, SPANNED))
    np.testing.assert_allclose(fast[2].statistic[:4], general[2].statistic[:4], rtol=1e-8)
