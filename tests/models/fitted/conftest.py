import numpy as np
import pandas as pd
import pytest

import fwl


@pytest.fixture
def panel():
    rng, rows = np.random.default_rng(0), 400
    data = pd.DataFrame({name: rng.normal(size=rows) for name in ("a", "b", "x")})
    data["z"], data["w"] = rng.normal(size=rows) + 6, rng.random(rows) + 0.1
    data["t"], data["h"], data["k"] = (rng.integers(0, levels, rows) for levels in (6, 70, 66))
    data["g"] = rng.choice(list("pqrs"), rows)
    data["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 3, rows), "D")
    data["inside"], data["twice_x"], data["region"] = rng.random(rows) < 0.7, 2 * data.x + 1, data.h // 10
    data.loc[rng.random(rows) < 0.2, "b"] = np.nan
    data.loc[:4, "x"] = np.nan
    return data


@pytest.fixture
def reloaded(tmp_path):
    """Call it on a fitted projection to get what its file gives."""

    def reload(fitted):
        fitted.save(tmp_path / "reloaded.fwl", force=True)
        return fwl.load(tmp_path / "reloaded.fwl")

    return reload
