import pytest


@pytest.fixture(params=["dummies", "swept"])
def either_way(request, monkeypatch):
    """Run a test with small effects as dummy columns, and again with them swept out as large ones are."""
    if request.param == "swept":
        monkeypatch.setattr("fwl.signals.panel._MOST_DUMMIES", 0)


@pytest.fixture
def small_pieces(monkeypatch, split_finely):
    """Call it to make small groups count as large ones, whose sums are merged over many pieces and threads."""

    def shrink(values=2000):
        split_finely()
        monkeypatch.setattr("fwl.signals.sums.PIECE_VALUES", values)
        monkeypatch.setattr("fwl.signals.moments._MOST_VALUES", 250)

    return shrink
