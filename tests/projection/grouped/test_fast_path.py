"""The grouped sums only save time: with them turned off, every answer and every verdict is the same."""

import numpy as np
import panels
import pytest
from checks import assert_close

import fwl
from fwl.projection.grouped import sums
from fwl.projection.grouped.status import Status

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
    monkeypatch.setattr(sums.GroupSums, "solve", lambda *given, **named: solves.append(1) or solve(*given, **named))
    fast = answers(frame, signals, model)
    assert solves
    solves.clear()
    general_path()
    general = answers(frame, signals, model)
    assert not solves
    for signal in signals:
        assert_close(fast[0][signal], general[0][signal], 1e-7)
    for ours, theirs in zip(fast[1:], general[1:], strict=True):
        assert list(ours.status) == list(theirs.status)
    np.testing.assert_allclose(fast[2].statistic[:4], general[2].statistic[:4], rtol=1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", ["effect", "two effects", "slopes", "effects and slopes", "categories"])
def test_an_exact_fit_is_blamed_on_the_rows_only_where_none_is_spare(name, weights, either_way):
    frame = panels.draw(3, dates=40, stocks=40, holes=False)
    frame = frame[frame.groupby("date").cumcount() < 4 + (frame.date - frame.date.min()) // 3]
    frame["spanned"] = frame.b * (frame.country == "uk") if "slopes" in name else 1.0 * (frame.sector == "B")
    model, by_hand = panels.MODELS[name]
    projection = fwl.Projection(frame, by="date", weights=weights, **model)
    statuses = projection.diagnose("spanned").set_index("group").status
    for date, rows in frame.groupby("date"):
        if np.linalg.matrix_rank(np.column_stack(by_hand(rows))) == len(rows):
            assert statuses[date] == Status.TOO_FEW
        else:
            assert statuses[date] == (Status.SPANNED if rows.spanned.nunique() > 1 else Status.CONSTANT)
    assert {Status.TOO_FEW, Status.SPANNED} <= set(statuses)


def test_none_of_a_signal_survives_effects_that_fit_every_row(either_way):
    table = fwl.screen(panels.draw(0), "y", ["s0", "s3"], absorb="stock", by="date")
    assert list(table.surviving_share) == [0, 0]
    assert set(table.status) == {Status.TOO_FEW}
