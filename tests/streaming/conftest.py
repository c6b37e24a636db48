import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """A small panel whose clusters span partitions however it is cut."""
    rng, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(0, 40, rows), "h": rng.integers(0, 7, rows)})
    frame["y"] = frame.x + np.sin(frame.g) + rng.normal(size=rows)
    frame["name"], frame["row"] = [f"n{i}" for i in rng.integers(0, 25, rows)], np.arange(rows)
    return frame
