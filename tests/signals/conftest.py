import pytest


@pytest.fixture
def general_path(monkeypatch):
    """Call it to turn off both shortcuts: the grouped sums, and small effects as dummy columns."""

    def switch():
        monkeypatch.setattr("fwl.signals.engine.USE_SUMS", False)
        monkeypatch.setattr("fwl.signals.panel._MOST_DUMMIES", 0)

    return switch


@pytest.fixture(params=["fast", "general"])
def either_way(request, general_path):
    """Run a test as users would, and again without the shortcuts."""
    if request.param == "general":
        general_path()


@pytest.fixture
def small_pieces(monkeypatch, split_finely):
    """Call it to make small groups count as large ones, whose sums are merged over many pieces and threads."""

    def shrink(values=2000):
        split_finely()
        monkeypatch.setattr("fwl.signals.sums.PIECE_VALUES", values)
        monkeypatch.setattr("fwl.signals.moments._MOST_VALUES", 250)

    return shrink
