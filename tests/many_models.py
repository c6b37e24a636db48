"""A small panel for several models, and the check that a fit equals another."""

import warnings

import numpy as np
import pandas as pd

import fwl


def panel(rows=360, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["x", "a", "b", "z", "e"])
    frame["f"], frame["t"] = np.divmod(np.arange(rows), 12)
    frame["g"], frame["w"] = rng.integers(0, 7, rows), rng.integers(1, 4, rows)
    frame["region"] = rng.choice(["north", "south", "west"], rows)
    frame["kind"] = rng.choice(list("pqr"), rows)
    frame["d"] = frame.z + frame.a + frame.e
    frame["y1"] = frame.x + frame.a + frame.d + np.sin(frame.f) + frame.e + rng.normal(size=rows)
    frame["y2"] = 0.1 * frame.x + frame.e + rng.normal(size=rows)
    frame["y3"] = 1000 + frame.y1 - frame.y2
    return frame


def with_gaps(frame):
    """Variables that lack the same rows and different ones, a singleton, and a category that lacks its base."""
    frame = frame.copy()
    frame.loc[3:20, ["y2", "y3"]] = np.nan
    frame.loc[frame.kind == "p", "b"] = np.nan
    frame.loc[40, "g"] = 99
    return frame


def quietly(call, *arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fwl.FwlWarning)
        return call(*arguments, **keywords)


def assert_same(found, expected):
    """Nested plain data, with floats equal but for rounding."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11)
    else:
        assert found == expected


def assert_each_equals_its_own(formula, data, count, **arguments):
    fits = quietly(fwl.regress_many, formula, data, **arguments)
    assert len(fits) == count
    for fit in fits.values():
        own = quietly(fwl.regress, fit.formula, data, **arguments)
        assert_same(fit.to_dict(), own.to_dict())
        assert fit.summary().partition("\n\n")[2] == own.summary().partition("\n\n")[2]
        np.testing.assert_allclose(fit.vcov(), own.vcov(), rtol=1e-8, atol=1e-13)
    return fits
