"""Data in which a few of many candidates matter, and double selection with every row and dummy written out."""

import numpy as np
import pandas as pd
from scipy import stats


def sparse(rows=400, candidates=30, seed=0, unequal=False):
    """y, d and candidates x0, x1... whose importance fades, so that some are on the edge of being chosen."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, candidates))
    x[:, 1:] += 0.5 * x[:, :-1]
    fading = 1 / np.arange(1, candidates + 1)
    spread = 0.3 + np.abs(x[:, 3]) if unequal else 1.0
    d = x @ np.roll(fading**1.5, 2) + spread * rng.normal(size=rows)
    y = 0.5 * d + x @ (1.5 * fading * (-1) ** (np.arange(candidates) // 3)) + spread * rng.normal(size=rows)
    return pd.DataFrame({"y": y, "d": d} | {f"x{j}": x[:, j] for j in range(candidates)})


def sparse_panel(seed=0):
    """The same with ids, weights, a category, a control to keep and an instrument."""
    frame = sparse(rows=600, seed=seed)
    rng, rows = np.random.default_rng([seed, 1]), len(frame)
    g, h, kind = rng.integers(0, 60, rows), rng.integers(0, 30, rows), rng.choice(list("abcd"), rows)
    k, z, shock = frame.x0 + rng.normal(size=rows), frame.x9 + rng.normal(size=rows), rng.normal(size=60)[g]
    d = frame.d + z + np.sin(g) + 2 * (kind == "a")
    y = frame.y + 0.5 * (d - frame.d) + k + np.cos(h) + shock * (1 + frame.x4)
    weights = {"w": rng.uniform(0.2, 3, rows), "count": rng.integers(1, 4, rows)}
    return frame.assign(y=y, d=d, g=g, h=h, kind=kind, k=k, z=z, **weights)


def chosen_by_rows(frame, target, candidates, always, weights=None, clusters=()):
    """One plug-in lasso. `always` is the matrix of all that is not penalised."""
    from sklearn.linear_model import LassoLars

    root = np.sqrt(np.ones(len(frame)) if weights is None else frame[weights].to_numpy())[:, None]

    def residual(values, on):
        return values - on @ np.linalg.lstsq(on, values, rcond=None)[0]

    net = residual(frame[[target, *candidates]].to_numpy(float) * root, always * root)
    y, x = net[:, 0], net[:, 1:]
    groups = [frame[name].to_numpy() for name in clusters] or [np.arange(len(frame))]
    chance = 0.1 / np.log(min(len(set(codes)) for codes in groups))
    level = 1.1 * stats.norm.isf(chance / 2 / len(candidates))
    chosen = np.argsort(-np.abs(y @ x) / np.linalg.norm(x, axis=0))[:5]
    for share in [0.5] + [1.0] * 14:
        scores = pd.DataFrame(x * residual(y, x[:, chosen])[:, None])
        loadings = np.max([np.linalg.norm(scores.groupby(codes).sum(), axis=0) for codes in groups], axis=0)
        lasso = LassoLars(share * level / len(y), fit_intercept=False).fit(x / loadings, y)
        before, chosen = chosen, np.flatnonzero(lasso.coef_)
        if not len(chosen) or (share == 1 and np.array_equal(before, chosen)):
            break
    return [candidates[j] for j in chosen]
