"""How often tests under Conley errors reject a true null at the 5% level.

Regressors and errors are independent fields over a region of about 1,100 km a side, each with noise of its own. A field
is correlated over 100 km and no further. The exit status is 1 if, with twice that as the cutoff, the default t test
rejects more than 10% of the time.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import fwl
from benchmarks.measure import markdown_table

Data = dict[str, np.ndarray]
PLACES, SIDE_KM, RANGE_KM, KM_PER_DEGREE = 800, 1100, 100, 111.2
LIMIT = 0.10
# The layout of the places, and the cutoff.
DESIGNS = [
    *(("even", km) for km in (100, 200, 400, 800)),
    *((layout, 200) for layout in ("no noise", "cities", "one region", "panel")),
]
PERIODS = 5


def places(layout: str) -> np.ndarray:
    """Kilometres north and east. In cities, the largest of 25 has a quarter of the places."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, SIDE_KM, (PLACES, 2))
    if layout != "cities":
        return points
    sizes = 1 / np.arange(1, 26)
    return points[rng.choice(len(sizes), PLACES, p=sizes / sizes.sum())] + rng.normal(scale=15, size=(PLACES, 2))


def drawing(layout: str) -> Callable[[np.random.Generator], Data]:
    """What draws data in which x and a have no effect. In "one region", x marks the places near a random one."""
    points = places(layout)
    distances = cdist(points, points)
    share = np.minimum(distances / RANGE_KM, 1)
    noise = np.eye(PLACES) * (layout != "no noise")
    root = np.linalg.cholesky(1 - 1.5 * share + 0.5 * share**3 + noise)  # the spherical model
    coordinates = {"lat": points[:, 0] / KM_PER_DEGREE - 5, "lon": points[:, 1] / KM_PER_DEGREE + 20}

    def draw(rng: np.random.Generator) -> Data:
        data = dict(zip(("y", "x", "a"), rng.normal(size=(3, PLACES)) @ root.T, strict=True))
        if layout == "one region":
            data["x"] = 1.0 * (distances[rng.integers(PLACES)] < 2 * RANGE_KM)
        return data | coordinates

    def draw_panel(rng: np.random.Generator) -> Data:
        """A new field in each period, and a lasting shock at each place."""
        values = rng.normal(size=(3, PERIODS, PLACES)) @ root.T + rng.normal(size=(3, 1, PLACES))
        data = dict(zip(("y", "x", "a"), values.reshape(3, -1), strict=True))
        data |= {name: np.tile(degrees, PERIODS) for name, degrees in coordinates.items()}
        return data | {"period": np.repeat(np.arange(PERIODS), PLACES)}

    return draw_panel if layout == "panel" else draw


def pvalues(data: Data, cutoff_km: float) -> dict[str, float]:
    """NaN where there is no test."""
    robust = fwl.regress("y ~ x + a", data, vcov="hc1", threads=1)
    found = {"t, HC1": robust.pvalue()["x"]}
    for kernel in ("bartlett", "uniform"):
        fit = robust.with_vcov(fwl.Conley("lat", "lon", cutoff_km, kernel, time="period" if "period" in data else None))
        found[f"t, {kernel}"] = fit.pvalue()["x"]
        found[f"t on N-K, {kernel}"] = 2 * stats.t.sf(abs(fit.tstat()["x"]), fit.df_resid)
        try:
            found[f"joint, {kernel}"] = fit.test("x, a").pvalue
        except fwl.FwlError:
            found[f"joint, {kernel}"] = np.nan
    return found


def rejections(layout: str, cutoff_km: float, draws: int) -> dict[str, tuple[float, float]]:
    """For each test, the share of draws in which it rejects, and the share in which it is not made."""
    draw, found = drawing(layout), defaultdict(list)
    for seed in range(draws):
        for test, pvalue in pvalues(draw(np.random.default_rng(seed + 1)), cutoff_km).items():
            found[test].append(pvalue)
    return {test: (np.mean(np.less(values, 0.05)), np.mean(np.isnan(values))) for test, values in found.items()}


def shown(rejected: float, not_made: float) -> str:
    return f"{rejected:.1%}" + f" ({not_made:.0%})" * bool(not_made >= 0.005)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    simulate = partial(rejections, draws=parser.parse_args().draws)
    warnings.simplefilter("ignore")
    results = {design: simulate(*design) for design in DESIGNS}
    rows = [[test, *(shown(*one[test]) for one in results.values())] for test in results[DESIGNS[0]]]
    print(markdown_table(["Test", *(f"{layout}, {km} km" for layout, km in DESIGNS)], rows))
    return int(any(one["t, bartlett"][0] > LIMIT for (_, km), one in results.items() if km == 2 * RANGE_KM))


if __name__ == "__main__":
    sys.exit(main())
