"""How often the 5% test of pre-trends rejects when there are none, under the default clustered covariance.

python -m benchmarks.pretrends [--draws 1000]
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

import fwl
from benchmarks.measure import markdown_table

PERIODS = 10
COHORTS = (5, 7)
PERSISTENCE = 0.6
SIZE = 0.05
# Units, and how many of them are ever treated.
DESIGNS = ((200, 100), (50, 25), (20, 10), (100, 10))


def pretrend_pvalue(rng: np.random.Generator, units: int, treated: int) -> float:
    """The p-value of six leads on one panel with serially correlated errors; NaN if the test is refused."""
    unit, year = np.repeat(np.arange(units), PERIODS), np.tile(np.arange(PERIODS), units)
    first = np.where(unit < treated, np.take(COHORTS, unit % len(COHORTS)), np.inf)
    errors = rng.normal(size=(units, PERIODS))
    for period in range(1, PERIODS):
        errors[:, period] += PERSISTENCE * errors[:, period - 1]
    data = {"unit": unit, "year": year, "rel": year - first, "y": (year >= first) + errors.ravel()}
    fit = fwl.regress("y ~ i(rel, ref=-1) | unit + year", data, cluster="unit", threads=1)
    try:
        return fit.test("rel < -1").pvalue
    except fwl.FwlError:
        return np.nan


def main() -> None:
    """Print the share of rejections, and of refusals, in each design."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws, rng, rows = parser.parse_args().draws, np.random.default_rng(0), []
    warnings.simplefilter("ignore")
    for units, treated in DESIGNS:
        pvalues = np.array([pretrend_pvalue(rng, units, treated) for _ in range(draws)])
        shares = [np.mean(pvalues < SIZE), np.mean(np.isnan(pvalues))]
        rows.append([f"{units} units, {treated} treated", *(f"{share:.1%}" for share in shares)])
    print(markdown_table(["Design", "Rejected", "Refused"], rows))


if __name__ == "__main__":
    main()
