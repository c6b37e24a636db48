"""How often Newey-West and Driscoll-Kraay reject a true null at the 5% level, and how often they find a real effect.

Each cell has the rule of thumb, as `lags=`, and then the default. Regressors are AR(1) with a coefficient of 0.95.
Under Driscoll-Kraay half of the variance of regressors and errors is common to the units. Panels absorb their units.
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np
from scipy.signal import lfilter

import fwl
from benchmarks.measure import markdown_table
from fwl.inference.covariance.bartlett import default_lags

# The estimator, the units and the periods.
SHAPES = [
    ("Newey-West", 1, 120),
    ("Newey-West", 1, 500),
    ("Newey-West", 1, 2500),
    ("Newey-West", 200, 12),
    ("Newey-West", 30, 250),
    ("Newey-West", 4, 500),
    ("Driscoll-Kraay", 10, 60),
    ("Driscoll-Kraay", 10, 500),
    ("Driscoll-Kraay", 10, 2500),
]
# The periods that an error sums, and its coefficient of autoregression.
ERRORS = {
    "independent": (1, 0.0),
    "overlap 5": (5, 0.0),
    "overlap 21": (21, 0.0),
    "overlap 63": (63, 0.0),
    "AR 0.5": (1, 0.5),
    "AR 0.9": (1, 0.9),
}
BURN_IN = 100
# The effect whose power is measured, in true standard errors.
EFFECT = 2.8


def series(rng: np.random.Generator, shape: tuple[str, int, int], overlap: int, memory: float) -> np.ndarray:
    """One variable, unit by unit."""
    name, units, periods = shape
    shocks = rng.normal(size=(units, BURN_IN + periods))
    if name == "Driscoll-Kraay":
        shocks += rng.normal(size=BURN_IN + periods)
    return lfilter(np.ones(overlap), [1, -memory], shocks)[:, BURN_IN:].ravel()


def fits(rng: np.random.Generator, shape: tuple[str, int, int], errors: str) -> list[fwl.Fit]:
    """One draw, under the rule of thumb and under the default."""
    name, units, periods = shape
    data = {"unit": np.repeat(np.arange(units), periods), "time": np.tile(np.arange(periods), units)}
    data |= {term: series(rng, shape, 1, 0.95) for term in "xz"} | {"y": series(rng, shape, *ERRORS[errors])}
    unit = "unit" if units > 1 else None
    rule, default = (
        fwl.NeweyWest("time", unit, lags) if name == "Newey-West" else fwl.DriscollKraay("time", lags)
        for lags in (default_lags(periods, panel=units > 1), None)
    )
    fit = fwl.regress("y ~ x + z" + " | unit" * (units > 1), data, vcov=rule, threads=1)
    return [fit, fit.with_vcov(default)]


def joint_pvalue(fit: fwl.Fit) -> float:
    try:
        return fit.test("x, z").pvalue
    except fwl.FwlError:
        return np.nan


def pair(rejected: np.ndarray) -> str:
    return " → ".join(f"{100 * share:.1f}" for share in rejected.mean(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    rows = []
    for number, shape in enumerate(SHAPES):
        rng, sizes, others = np.random.default_rng([args.seed, number]), [], []
        for errors, (overlap, _) in ERRORS.items():
            if 2 * overlap > shape[2]:
                sizes.append("")
                continue
            found = []
            for _ in range(args.draws):
                both = fits(rng, shape, errors)
                joint = [joint_pvalue(fit) if overlap == 5 else np.nan for fit in both]
                terms = [fit.to_dict()["coefficients"][-1] for fit in both]
                found.append([[term[key] for term in terms] for key in ("estimate", "conf_low", "conf_high")] + [joint])
            estimates, low, high, joints = np.array(found).transpose(1, 0, 2)
            sizes.append(pair((low > 0) | (high < 0)))
            if errors == "independent":
                effect = EFFECT * estimates.std()
                others += [pair(low + effect > 0), f"{100 * np.mean(low[:, 0] != low[:, 1]):.1f}"]
            if overlap == 5:
                others.append(pair(joints < 0.05))
        rows.append([f"{shape[0]}, {shape[1]} by {shape[2]:,}", *sizes, others[2], *others[:2]])
    print(markdown_table(["Units by periods", *ERRORS, "joint, overlap 5", "power", "changed"], rows))


if __name__ == "__main__":
    main()
