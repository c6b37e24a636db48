"""How often `test()` rejects a true null at the 5% level, on the results of `did`, `fama_macbeth` and `factor_model`.

In brackets is the share of draws that got no test, if that is not rare.
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

import fwl
from benchmarks import did_size, factor_size
from benchmarks.measure import markdown_table
from benchmarks.size import cell

PANELS = ("200 units", "40 units", "Cohorts of two", "Cohorts of one", "Skewed weights")
# Periods, and the periods that each return spans. The overlap is left to be found.
SERIES = [(60, 1), (120, 1), (500, 1), (500, 5), (1000, 21)]


def pvalue(result, restrictions: str) -> float:
    try:
        return result.test(restrictions).pvalue
    except fwl.FwlError:
        return np.nan


def staggered(name: str, method: str, rng: np.random.Generator) -> dict[str, float]:
    """The p-values in one panel whose effect is 1 in every treated row."""
    data = did_size.simulated(did_size.DESIGNS[name], rng)
    data["y"] += (data["effect"] > 0) - data["effect"]
    result = fwl.did(did_size.FORMULA, data, method=method, weights="weight")
    events, cohorts = result.by_event(leads=3, lags=3), result.by_cohort()
    return {
        "four effects": pvalue(events, "event >= 0 = 1"),
        "equal effects": pvalue(events, "event::0 = event::1 = event::2 = event::3"),
        "leads": pvalue(events, "event < 0"),
        "equal cohorts": pvalue(cohorts, " = ".join(cohorts.coef().index)),
    }


def over_periods(periods: int, horizon: int, rng: np.random.Generator) -> dict[str, float]:
    """The p-values in one panel in which no factor has a premium."""
    data = factor_size.null_panel(periods, horizon, rng)
    means = fwl.fama_macbeth("ret ~ value + C(country)", data, time="date", threads=1)
    model = fwl.factor_model("ret ~ value | industry + country", data, time="date", constrain="cap", threads=1)
    return {
        "`fama_macbeth`, 4 terms": pvalue(means, "Intercept, value, C(country)"),
        "market and style": pvalue(model, "Market, value"),
        "countries": pvalue(model, "country"),
        "industries, one late": pvalue(model, "industry"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", fwl.FwlWarning)
    tables = [
        ("Panel, method", staggered, [(name, method) for name in PANELS for method in did_size.METHODS]),
        ("Periods, overlap", over_periods, SERIES),
    ]
    for heading, simulate, designs in tables:
        rows = []
        for design in designs:
            rng = np.random.default_rng(args.seed)
            draws = [simulate(*design, rng) for _ in range(args.draws)]
            cells = [cell(np.array([draw[test] for draw in draws])) for test in draws[0]]
            rows.append([", ".join(map(str, design)), *cells])
        print(markdown_table([heading, *draws[0]], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
