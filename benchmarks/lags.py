"""A lag as the regressor, with unit and year effects and clustered errors, against a pandas shift and the peers' fits.

python -m benchmarks.lags [--units 50000] [--seed 0]

The panel has no gaps, since the shift would be wrong at one. Shuffled rows must be sorted for it first.
"""

from __future__ import annotations

import argparse
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table

YEARS = 20
PEERS = ("fereg", "pyfixest")
AGREEMENT = 1e-6


def panel(units: int, seed: int) -> pd.DataFrame:
    """A balanced panel in order of unit and year, with its lag ready made."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * YEARS), YEARS)
    data = pd.DataFrame({"unit": unit, "year": 2000 + year, "x": rng.normal(size=len(unit))})
    data["ready"] = data.groupby("unit")["x"].shift()
    return data.assign(y=data["ready"].fillna(0) + rng.normal(size=len(unit)))


def ours(term: str, data: pd.DataFrame) -> float:
    """fwl's coefficient."""
    fit = fwl.regress(f"y ~ {term} | unit + year", data, unit="unit", time="year", cluster="unit")
    return float(fit.coef().iloc[0])


def theirs(peer: str, data: pd.DataFrame, *, is_sorted: bool) -> float:
    """A peer's coefficient, after the shift."""
    in_order = data if is_sorted else data[["unit", "year", "x"]].sort_values("year")
    shifted = data.assign(lagged=in_order.groupby("unit")["x"].shift())
    fit = import_module(peer).feols("y ~ lagged | unit + year", shifted, vcov={"CRV1": "unit"})
    return float(np.asarray(fit.coef())[0])


def main() -> None:
    """Print a table of times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data, rows = panel(arguments.units, arguments.seed), []
    shuffled = data.sample(frac=1, random_state=arguments.seed, ignore_index=True)
    for order, frame in (("Sorted", data), ("Shuffled", shuffled)):
        calls = {"fwl": partial(ours, "lag(x)", frame)}
        alone = in_turns({"lag": calls["fwl"], "ready": partial(ours, "ready", frame)}, repeats=7)
        calls |= {peer: partial(theirs, peer, frame, is_sorted=frame is data) for peer in PEERS}
        first, *others = (call() for call in calls.values())
        np.testing.assert_allclose(others, first, atol=AGREEMENT)
        times = in_turns(dict(calls), repeats=7, budget=3)
        ratio = min(times[peer] for peer in PEERS) / times["fwl"]
        share = f"{1 - alone['ready'] / alone['lag']:.0%}"
        rows.append([order, *(figure(seconds, " s") for seconds in times.values()), figure(ratio, "x"), share])
    print(machine(("fwl", *PEERS)))
    print(markdown_table(["Rows", "fwl", *PEERS, "Ratio", "The lag's share of fwl's time"], rows))


if __name__ == "__main__":
    main()
