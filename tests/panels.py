"""Seeded panels of signals, and least squares with every dummy written out, one group and signal at a time."""

import numpy as np
import pandas as pd
from scipy.stats import norm

SIGNALS = ["s0", "s1", "s2", "s3"]
# Arguments of fwl, beside the same columns by hand.
MODELS = {
    "constant": ({}, lambda f: [ones(f)]),
    "controls": ({"controls": "a + b"}, lambda f: [ones(f), f.a, f.b]),
    "no constant": ({"controls": "0 + a + b"}, lambda f: [f.a, f.b]),
    "effect": ({"controls": ["a", "b"], "absorb": "sector"}, lambda f: [dummies(f.sector), f.a, f.b]),
    "two effects": (
        {"controls": "a", "absorb": "sector + country"},
        lambda f: [dummies(f.sector), dummies(f.country), f.a],
    ),
    "effects and slopes": (
        {"absorb": "sector + country[b]"},
        lambda f: [dummies(f.sector), dummies(f.country), dummies(f.country).mul(f.b, axis=0)],
    ),
    "cells": ({"absorb": "sector^country"}, lambda f: [dummies(f.sector + f.country)]),
    "slopes": (
        {"controls": "a", "absorb": "country[b]"},
        lambda f: [dummies(f.country), dummies(f.country).mul(f.b, axis=0), f.a],
    ),
    "categories": (
        {"controls": "C(sector) + a:b + I(a**2)", "absorb": "country"},
        lambda f: [dummies(f.country), dummies(f.sector), f.a * f.b, f.a**2],
    ),
    "redundant": (
        {"controls": "a + b + I(a + b) + macro", "absorb": "sector"},
        lambda f: [dummies(f.sector), f.a, f.b, f.macro],
    ),
}


def ones(frame):
    return np.ones(len(frame))


def dummies(ids):
    return pd.get_dummies(ids, dtype=float)


def draw(seed, dates=7, stocks=45, order="shuffled", holes=True):
    """s0 is complete, s1 and s2 share their gaps, and s3 is mostly missing and absent on one date."""
    rng = np.random.default_rng(seed)
    date, stock = np.divmod(np.flatnonzero(rng.random(dates * stocks) < 0.85), stocks)
    n = len(date)
    sector = rng.choice(list("ABCDEF"), stocks, p=[0.04, 0.3, 0.3, 0.16, 0.16, 0.04])[stock]
    frame = pd.DataFrame({"date": 20200101 + date, "stock": stock, "sector": sector})
    frame["country"] = rng.choice(["uk", "us", "jp"], stocks)[stock]
    frame["a"], frame["b"] = rng.normal(size=n), 5 + rng.normal(size=n)
    frame["macro"], frame["w"] = rng.normal(size=dates)[date], rng.uniform(0.2, 3, n)
    for name in SIGNALS:
        frame[name] = rng.normal(size=n) + frame.a * rng.normal() + (sector == "B") + date
    frame["y"] = 0.3 * frame.s0 + frame.b + rng.normal(size=n)
    frame["y2"] = rng.normal(size=n)
    frame.loc[rng.random(n) < 0.1, ["s1", "s2"]] = np.nan
    frame.loc[(rng.random(n) < 0.45) | (date == 2), "s3"] = np.nan
    if holes:
        frame.loc[rng.random(n) < 0.03, "a"] = np.nan
        frame.loc[rng.random(n) < 0.03, "y2"] = np.nan
        frame.loc[rng.random(n) < 0.02, "w"] = 0.0
        frame.loc[rng.random(n) < 0.02, "s1"] = np.inf
    if order == "stock":
        return frame.sort_values(["stock", "date"])
    return frame.sample(frac=1, random_state=seed) if order == "shuffled" else frame


def usable(frame, name, columns, weights=None):
    """The rows in which some columns, and those that a model reads, are finite."""
    needed = [*columns, *["a"] * ("controls" in MODELS[name][0])]
    keep = np.isfinite(frame[needed]).all(axis=1)
    return frame[keep & (frame[weights] > 0) if weights else keep]


def least_squares(design, values, weights):
    """Residuals, coefficients and the rank."""
    roots = np.sqrt(np.asarray(weights, float))
    scaled = design * roots[:, None]
    norms = np.where(scaled.any(axis=0), np.linalg.norm(scaled, axis=0), 1.0)
    slopes, _, rank, _ = np.linalg.lstsq(scaled / norms, np.asarray(values, float) * roots, rcond=1e-11)
    return np.asarray(values, float) - design @ (slopes / norms), slopes / norms, rank


def groups_of(frame, by):
    return [frame] if by is None else [rows for _, rows in frame.groupby(by)]


def residuals(frame, name, signal, by=None, weights=None, min_size=1):
    """On the frame's index; NaN in a group that the model fits exactly."""
    out = pd.Series(np.nan, frame.index)
    for rows in groups_of(usable(frame, name, [signal], weights), by):
        design = np.column_stack(MODELS[name][1](rows))
        left, _, rank = least_squares(design, rows[signal], rows[weights] if weights else ones(rows))
        if rank < len(rows) >= min_size:
            out[rows.index] = left
    return out


def _rank_among(known, values):
    return ((known < values[:, None]).mean(axis=1) + (known <= values[:, None]).mean(axis=1)) / 2


def _normal_scores_among(known, values):
    return norm.ppf(np.clip(_rank_among(known, values), 0.5 / len(known), 1 - 0.5 / len(known)))


# Each gives some values transformed as the known ones say.
TRANSFORMS = {
    "rank": _rank_among,
    "normal_scores": _normal_scores_among,
    "winsorize": lambda known, values: np.clip(values, *np.quantile(known, [0.01, 0.99])),
    "winsorize(0.1, 0.2)": lambda known, values: np.clip(values, *np.quantile(known, [0.1, 0.8])),
    "scale": lambda known, values: (values - known.mean()) / known.std(ddof=1),
}


def transformed(frame, column, transform, learnt_on, by="date"):
    """A column of the frame, transformed in each group as its finite values in the rows `learnt_on` say."""
    out = pd.Series(np.nan, frame.index)
    for rows in groups_of(frame[np.isfinite(frame[column])], by):
        known = rows[column][rows.index.isin(learnt_on.index)]
        if len(known):
            out[rows.index] = TRANSFORMS[transform](known.to_numpy(), rows[column].to_numpy())
    return out
