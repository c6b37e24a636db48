"""How often the 5% tests of Poisson, logit and probit reject a true null.

python -m benchmarks.likelihood_size [--draws 500]
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import markdown_table

UNITS, PERIODS = 40, 30
# Each test's family, which rows share shocks, and its covariance.
TESTS = {
    "Poisson, overdispersed, default": ("poisson", "row", {}),
    "Poisson, overdispersed, iid": ("poisson", "row", {"vcov": "iid"}),
    "Poisson, by unit": ("poisson", "unit", {"cluster": "unit"}),
    "Poisson, by unit and period": ("poisson", "unit", {"cluster": ["unit", "period"]}),
    "Poisson, Driscoll-Kraay": ("poisson", "period", {"vcov": fwl.DriscollKraay("period")}),
    "Poisson, Conley": ("poisson", "unit", {"vcov": fwl.Conley("lat", "lon", cutoff_km=50)}),
    "Logit, default": ("logit", "row", {}),
    "Logit, by unit": ("logit", "unit", {"cluster": "unit"}),
    "Probit, default": ("probit", "row", {}),
}


def panel(rng: np.random.Generator, family: str, shared: str) -> pd.DataFrame:
    """A panel in which x has no effect. Within a unit or period, x and the shocks may share a slope on z."""
    rows = UNITS * PERIODS
    unit, period = np.divmod(np.arange(rows), PERIODS)
    groups, z = {"row": np.arange(rows), "unit": unit, "period": period}[shared], rng.normal(size=rows)
    effects = 0.5 * rng.normal(size=UNITS)[unit]
    x = effects + z * rng.normal(size=rows)[groups] + rng.normal(size=rows)
    index = effects + 0.3 * np.tanh(z) * rng.normal(size=rows)[groups] * (family == "poisson" or shared != "row")
    if family == "poisson":
        y = rng.poisson(np.exp(index + 1) * rng.gamma(2, 0.5, rows))
    else:
        y = index + (rng.logistic(size=rows) if family == "logit" else rng.normal(size=rows)) > 0
    return pd.DataFrame({"y": y, "x": x, "unit": unit, "period": period, "lat": unit * 1.0, "lon": 0.0})


def main() -> None:
    """Print each test's rate of rejection."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    draws = parser.parse_args().draws
    warnings.simplefilter("ignore")
    rng, rows = np.random.default_rng(0), []
    for name, (family, shared, errors) in TESTS.items():
        fits = (getattr(fwl, family)("y ~ x | unit", panel(rng, family, shared), **errors) for _ in range(draws))
        rows.append([name, f"{np.mean([fit.pvalue()['x'] < 0.05 for fit in fits]):.1%}"])
    print(markdown_table(["Test", "Rejects"], rows))


if __name__ == "__main__":
    main()
