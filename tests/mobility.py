"""Small worker and firm panels."""

import numpy as np
import pandas as pd


def careers(workers=150, firms=14, years=6, moves=0.2, seed=0):
    """An unbalanced, shuffled panel with sorting, controls, weights and errors of unequal variance."""
    rng = np.random.default_rng(seed)
    jumps = rng.integers(0, firms, (workers, years)) * (rng.random((workers, years)) < moves)
    first = rng.integers(0, firms, workers)
    firm = ((first[:, None] + jumps.cumsum(axis=1)) % firms).ravel()
    worker, year = np.divmod(np.arange(workers * years), years)
    pay = 0.4 * rng.normal(size=firms)
    skill = 0.5 * pay[first] + 0.5 * rng.normal(size=workers)
    data = pd.DataFrame({"worker": worker, "firm": firm, "year": year, "skill": skill[worker], "pay": pay[firm]})
    rows = len(data)
    data["x"], data["z"] = data.skill + rng.normal(size=rows), rng.normal(size=rows)
    data["w"], data["count"] = rng.uniform(0.3, 3, rows), rng.integers(1, 4, rows)
    data["mean"] = 3 + data.skill + data.pay + 0.5 * data.x + 0.1 * data.year
    data["y"] = data["mean"] + rng.normal(size=rows) * (0.3 + 0.2 * (firm % 3))
    return data.iloc[rng.permutation(rows)[: int(0.85 * rows)]].reset_index(drop=True)
