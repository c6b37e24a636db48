"""Time Conley errors, the fit included, against fereg; then measure their memory as the rows grow.

fereg has only the uniform kernel, so the two must agree under that. Its great circles are on a slightly larger sphere.
"""

from __future__ import annotations

import argparse
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import figure, in_turns, machine, markdown_table, peak_memory, seconds
from benchmarks.peers import installed

CUTOFF_KM = 100
SOUTH, NORTH, WEST, EAST = 25, 49, -125, -67  # around the contiguous United States
CITIES, CITY_DEGREES = 300, 0.25
AGREEMENT = 0.005


def scattered(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame({"lat": rng.uniform(SOUTH, NORTH, rows), "lon": rng.uniform(WEST, EAST, rows)})


def cities(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Cities whose sizes follow Zipf's law, from a largest that has 5% of the rows."""
    sizes = 1 / np.arange(5, CITIES + 5)
    centres = scattered(rng, CITIES).iloc[rng.choice(CITIES, rows, p=sizes / sizes.sum())]
    return centres.reset_index(drop=True) + rng.normal(scale=CITY_DEGREES, size=(rows, 2))


def panel(rng: np.random.Generator, rows: int, periods: int = 20) -> pd.DataFrame:
    units, years = np.divmod(np.arange(rows), periods)
    return scattered(rng, rows // periods).iloc[units].reset_index(drop=True).assign(unit=units, year=years)


def with_model(rng: np.random.Generator, places: pd.DataFrame, terms: int) -> tuple[str, pd.DataFrame]:
    names = [f"x{j}" for j in range(terms)]
    frame = places.assign(**{name: rng.normal(size=len(places)) for name in [*names, "y"]})
    return f"y ~ {' + '.join(names)}" + (" | unit + year" if "unit" in places else ""), frame


# The places, the rows, the terms, and further arguments of Conley, for which there is no peer.
JOBS: dict[str, tuple[Any, int, int, dict[str, Any]]] = {
    "100,000 points, 2 terms": (scattered, 100_000, 2, {}),
    "100,000 points, 10 terms": (scattered, 100_000, 10, {}),
    "100,000 points, 30 terms": (scattered, 100_000, 30, {}),
    "100,000 points in cities": (cities, 100_000, 2, {}),
    "25,000 places x 20 years": (panel, 500_000, 2, {}),
    "The same, within years and 2 lags": (panel, 500_000, 2, {"time": "year", "unit": "unit", "lags": 2}),
}


def ours(formula: str, frame: pd.DataFrame, kernel: str, threads: int | None, **options: Any) -> pd.Series:
    conley = fwl.Conley("lat", "lon", CUTOFF_KM, kernel, **options)
    return fwl.regress(formula, frame, vcov=conley, threads=threads).se()


def theirs(formula: str, frame: pd.DataFrame, distance: str) -> pd.Series:
    import fereg

    settings = {"lat": "lat", "lon": "lon", "cutoff": CUTOFF_KM, "distance": distance}
    return fereg.feols(formula, frame, vcov="conley", vcov_kwargs=settings).se()


def speed(name: str, seed: int, threads: int | None) -> list[str]:
    """A row of the table. fereg is timed with its default distance, a flat approximation that is its faster one."""
    rng = np.random.default_rng(seed)
    make, rows, terms, options = JOBS[name]
    formula, frame = with_model(rng, make(rng, rows), terms)
    calls = {kernel: partial(ours, formula, frame, kernel, threads, **options) for kernel in ("bartlett", "uniform")}
    errors = calls["uniform"]()
    if installed("fereg") and not options:
        np.testing.assert_allclose(errors, theirs(formula, frame, "spherical"), rtol=AGREEMENT)
        calls["fereg"] = partial(theirs, formula, frame, "triangular")
    times = in_turns(calls, repeats=5, budget=2)
    peer = times.get("fereg")
    ratios = [figure(peer and peer / times[kernel], "x") for kernel in ("bartlett", "uniform")]
    return [name, figure(times["bartlett"]), figure(times["uniform"]), figure(peer), *ratios]


def memory(rows: int, seed: int, threads: int | None) -> list[str]:
    rng = np.random.default_rng(seed)
    call = partial(ours, *with_model(rng, scattered(rng, rows), 2), "bartlett", threads)
    times: list[float] = []
    peak = peak_memory(lambda: times.append(seconds(call)))
    return [f"{rows:,}", figure(times[0]), figure(peak), figure(peak and peak * 1e6 / rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, help="for fwl; by default all cores")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine(), end="\n\n")
    header = ["Seconds", "Bartlett", "uniform", "fereg", "fereg / Bartlett", "fereg / uniform"]
    print(markdown_table(header, [speed(name, arguments.seed, arguments.threads) for name in JOBS]), end="\n\n")
    sizes = [memory(rows, arguments.seed, arguments.threads) for rows in (250_000, 1_000_000)]
    print(markdown_table(["Points", "Seconds", "Peak MB", "Bytes a point"], sizes))


if __name__ == "__main__":
    main()
