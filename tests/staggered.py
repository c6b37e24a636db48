"""Panels with staggered adoption, and both estimators with every dummy written out."""

import numpy as np
import oracle
import pandas as pd

FORMULA = "y ~ d | unit + time"
METHODS = ("imputation", "sun-abraham")


def staggered(seed=0, *, firsts=(3, 5, 7, np.inf), units=32, periods=9, noise=1.0):
    """A balanced panel whose true `effect` grows over time and differs by cohort. Times start at 1."""
    rng = np.random.default_rng(seed)
    unit, time = np.repeat(np.arange(units), periods), np.tile(np.arange(1, periods + 1), units)
    first = np.resize(np.array(firsts, float), units)[unit]
    frame = pd.DataFrame({"unit": unit, "time": time, "first": first, "d": (time >= first).astype(int)})
    frame["effect"] = np.maximum(time + 1 - 0.75 * first, 0) * frame.d
    frame["x"], frame["w"] = rng.normal(size=len(frame)), rng.uniform(0.5, 3, len(frame))
    frame["region"], frame["kind"] = unit // len(firsts) % 2, rng.choice(list("abc"), len(frame))
    frame["y"] = rng.normal(size=units)[unit] + np.sin(time) + frame.effect + noise * rng.normal(size=len(frame))
    return frame


def by_dummies(
    frame, method, *, controls=(), absorb=("unit", "time"), weights=None, cluster="unit", by=None, influence=False
):
    """The average effects on the treated rows by a column, and their CR0 covariance. All must be identified.

    With `influence`, each row's weight in each average instead.
    """
    treated, y = frame.d.to_numpy(bool), frame.y.to_numpy()
    w = frame[weights].to_numpy() if weights else np.ones(len(frame))
    untreated = np.hstack(
        [pd.get_dummies(frame[["d", *controls]]).to_numpy(float)[:, 1:], oracle.dummies(frame, absorb)]
    )
    groups = pd.get_dummies((frame[by] if by else frame.d).where(treated)).to_numpy(float) * w[:, None]
    groups /= groups.sum(axis=0)
    cells = frame["first"].astype(str) + " " + frame.time.astype(str)
    if method == "imputation":
        solver = np.zeros(untreated.T.shape)
        solver[:, ~treated] = oracle.solve(untreated[~treated], None, w[~treated])[1]
        loadings = groups - solver.T @ (untreated.T @ groups)
        gaps = pd.Series(y - untreated @ (solver @ y), frame.index)
        means = (gaps * w).groupby(cells).transform("sum") / pd.Series(w, frame.index).groupby(cells).transform("sum")
        residuals = (gaps - means * treated).to_numpy()
    else:
        base = frame.time.where(~treated).groupby(frame["first"]).transform("max")
        own = pd.get_dummies(cells.where(np.isfinite(frame["first"]) & (frame.time != base))).to_numpy(float)
        design = np.hstack([own, untreated])
        solver = oracle.solve(design, None, w)[1]
        loadings = solver[: own.shape[1]].T @ (own.T @ groups)
        residuals = y - design @ (solver @ y)
    scores = pd.DataFrame(loadings * residuals[:, None]).groupby(frame[cluster].to_numpy()).sum().to_numpy()
    return loadings if influence else (loadings.T @ y, scores.T @ scores)
