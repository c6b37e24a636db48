"""Event studies with 40 dummies, unit and time effects and clustered errors, against fereg.

python -m benchmarks.events [--units 25000] [--seed 0]
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table

PERIODS = 40
# Units are first treated in these periods, which makes 41 event times.
COHORTS = (19, 20)
NEVER = -1000
BIN_END = 15
AGREEMENT = 1e-6


@dataclass(frozen=True)
class Study:
    """One model, as each tool writes its term."""

    name: str
    term: str
    peer_term: str


STUDIES = (
    Study("Event time", "i(rel, ref=[-1, -1000])", "i(rel_or_base, ref=-1)"),
    Study("Never treated as inf", "i(rel_or_inf, ref=[-1, inf])", "i(rel_or_base, ref=-1)"),
    Study("A collinear level", "i(rel, ref=-1)", "i(rel, ref=-1)"),
    Study("Binned ends", f"i(rel, ref=[-1, -1000], bin=(-{BIN_END}, {BIN_END}))", "i(binned, ref=-1)"),
    Study("Year by treatment", "i(year, treat, ref=18)", "i(year, treat, ref=18)"),
)


def event_panel(units: int, seed: int) -> pl.DataFrame:
    """A balanced panel in which a third of the units are never treated. The peer's recoded columns are ready made."""
    rng = np.random.default_rng(seed)
    unit, year = np.repeat(np.arange(units), PERIODS), np.tile(np.arange(PERIODS), units)
    first = rng.choice([*COHORTS, np.inf], units)[unit]
    treat = np.isfinite(first)
    rel = np.where(treat, year - first, NEVER).astype(np.int64)
    columns = {
        "unit": unit,
        "year": year,
        "treat": treat.astype(float),
        "rel": rel,
        "rel_or_inf": np.where(treat, rel, np.inf),
        "rel_or_base": np.where(treat, rel, -1),
        "binned": np.where(treat, rel.clip(-BIN_END, BIN_END), -1),
        "y": rng.normal(size=units)[unit] + 0.02 * year + (year >= first) + rng.normal(size=len(unit)),
    }
    return pl.DataFrame(columns)


def ours(study: Study, data: pl.DataFrame) -> np.ndarray:
    """fwl's coefficients and standard errors."""
    fit = fwl.regress(f"y ~ {study.term} | unit + year", data, cluster="unit")
    return np.array([fit.coef().dropna(), fit.se().dropna()])


def theirs(study: Study, data: pl.DataFrame) -> np.ndarray:
    """fereg's coefficients and standard errors."""
    import fereg

    fit = fereg.feols(f"y ~ {study.peer_term} | unit + year", data, vcov={"CRV1": "unit"})
    found = np.array([fit.coef(), fit.se()], float)
    return found[:, np.isfinite(found).all(axis=0)]


def main() -> None:
    """Print a table of times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=25_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data, rows = event_panel(arguments.units, arguments.seed), []
    for study in STUDIES:
        calls = {"fwl": partial(ours, study, data), "fereg": partial(theirs, study, data)}
        own, peer = (call() for call in calls.values())
        np.testing.assert_allclose(own, peer, atol=AGREEMENT)
        times = in_turns(dict(calls), repeats=5)
        ratio = figure(times["fereg"] / times["fwl"], "x")
        rows.append([study.name, str(own.shape[1]), figure(times["fwl"], " s"), figure(times["fereg"], " s"), ratio])
    print(machine(("fwl", "fereg")))
    print(markdown_table(["Study", "Dummies", "fwl", "fereg", "Ratio"], rows))


if __name__ == "__main__":
    main()
