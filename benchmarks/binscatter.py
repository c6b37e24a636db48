"""Time `binscatter` against peers, or with --coverage simulate how often its 95% intervals cover the true curve."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

import fwl
from benchmarks.measure import figure, in_turns, markdown_table

BINS, PERIODS = 20, 20
# binsreg writes out the effects' dummies, so it is timed on few firms.
FIRMS_FOR_BINSREG = 30
COVARIANCES: dict[str, dict[str, Any]] = {"iid": {}, "robust": {"vcov": "hc1"}, "clustered": {"cluster": "firm"}}
EFFECTS = {"none": "", "period": " | period", "firm and period": " | firm + period"}


def curve(x: np.ndarray) -> np.ndarray:
    return x + np.sin(1.5 * x)


def draw(rows: int, firms: int, rng: np.random.Generator, errors: str = "iid") -> pd.DataFrame:
    """A panel in which x is tied to the firm and to a control, and y follows a curve in x."""
    firm, period = np.arange(rows) * firms // rows, np.arange(rows) % PERIODS
    x = rng.normal(size=firms)[firm] + 0.6 * rng.normal(size=rows)
    z = 0.7 * x + rng.normal(size=rows)
    error = rng.normal(size=rows) * (1 if errors == "iid" else 0.5 + np.abs(x) / 2)
    if errors == "clustered":
        error += 0.5 * rng.normal(size=firms)[firm] * (1 + x - x.reshape(firms, -1).mean(axis=1)[firm])
    return pd.DataFrame({"y": curve(x) + z + error, "x": x, "z": z, "firm": firm, "period": period, "error": error})


def with_fwl(data: pd.DataFrame) -> np.ndarray:
    fit = fwl.regress("y ~ x + z | firm + period", data, cluster="firm")
    return fit.binscatter("x", BINS).table().estimate.to_numpy()


def with_binsreg(data: pd.DataFrame) -> np.ndarray:
    from binsreg import binsreg

    others = pd.get_dummies(data[["z", "firm", "period"]], columns=["firm", "period"], drop_first=True, dtype=float)
    options = {"nbins": BINS, "ci": (1, 0), "masspoints": "off", "dfcheck": (0, 0), "noplot": True}
    with warnings.catch_warnings(action="ignore"):
        found = binsreg(data.y, data.x, others, cluster=data.firm, **options)
    return found.data_plot[0].dots.fit.to_numpy()


def with_pyfixest(data: pd.DataFrame) -> np.ndarray:
    """The dots by hand, with the steps' own errors: one regression, where the others run two."""
    import pyfixest

    cuts = np.quantile(data.x, np.linspace(0, 1, BINS + 1)[1:-1], method="inverted_cdf")
    binned = data.assign(bin=np.searchsorted(cuts, data.x))
    fit = pyfixest.feols("y ~ i(bin, ref=0) + z | firm + period", binned, vcov={"CRV1": "firm"})
    steps = np.append(0.0, fit.coef().drop("z"))
    return data.y.mean() + steps - steps[binned.bin].mean()


def timings(rows: int) -> str:
    lines = []
    for peer, call, firms in (
        ("pyfixest", with_pyfixest, rows // PERIODS),
        ("binsreg", with_binsreg, FIRMS_FOR_BINSREG),
    ):
        data, dots = draw(rows, firms, np.random.default_rng(0)), {}
        with_fwl(data)  # loads the kernels
        calls = {
            name: lambda name=name, tool=tool, data=data, dots=dots: dots.update({name: tool(data)})
            for name, tool in (("fwl", with_fwl), (peer, call))
        }
        times = in_turns(calls, repeats=3, budget=8)
        np.testing.assert_allclose(dots["fwl"], dots[peer], atol=1e-6)
        ratio = times[peer] / times["fwl"]
        lines.append([peer, f"{firms:,}", figure(times[peer]), figure(times["fwl"]), figure(ratio, "x")])
    return markdown_table(["peer", "firms", "its seconds", "fwl, with the fit", "faster"], lines)


def coverage(errors: str, effects: str, draws: int, rows: int) -> list[float]:
    """Of the intervals, in all bins and in the worst; and of intervals as wide around the uncorrected dots."""
    rng, covered, around_dots = np.random.default_rng(0), [], []
    for _ in range(draws):
        data = draw(rows, rows // PERIODS, rng, errors)
        binned = fwl.regress("y ~ x + z" + EFFECTS[effects], data, **COVARIANCES[errors]).binscatter("x", BINS)
        table = binned.table()
        truth = curve(data.x).groupby(np.searchsorted(binned.cuts, data.x)).mean().to_numpy() + data.z.mean()
        if errors == "clustered" and "firm" in effects:
            truth += data.error.mean()  # a cluster's mean error is part of its effect
        margins = table.conf_high - table.corrected
        covered.append(np.abs(table.corrected - truth) <= margins)
        around_dots.append(np.abs(table.estimate - truth) <= margins)
    return [np.mean(covered), np.mean(covered, axis=0).min(), np.mean(around_dots)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="default: a million, or 4,000 with --coverage")
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--draws", type=int, default=300)
    options = parser.parse_args()
    if not options.coverage:
        print(timings(options.rows or 1_000_000))
        return
    lines = [
        [errors, effects, *(f"{rate:.1%}" for rate in coverage(errors, effects, options.draws, options.rows or 4000))]
        for errors in COVARIANCES
        for effects in EFFECTS
    ]
    print(markdown_table(["errors", "absorbed", "covered", "in the worst bin", "around the dots"], lines))


if __name__ == "__main__":
    main()
