"""How often each of fwl's tests rejects a true null at the 5% level.

Each test meets each design with errors that satisfy its assumptions: independent ones, or ones that also have a shock
and a random slope in each cluster, in each period, or in both. The exit status is 1 if a default test rejects more than
10% of the time, or 12% on overlapping returns.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import stats

import fwl
from benchmarks.measure import markdown_table

Data = dict[str, np.ndarray]
LIMIT, OVERLAP_LIMIT = 0.10, 0.12
HORIZON = 21


@dataclass(frozen=True)
class Design:
    """Clusters of some sizes, whose rows cycle through the periods."""

    sizes: tuple[int, ...]
    periods: int = 40
    absorb: str = ""
    treated: int = 0  # if not 0, x marks the later periods of so many clusters
    overlapping: bool = False  # x is fixed in each cluster, and the outcome sums the next HORIZON shocks


DESIGNS = {
    "balanced": Design((40,) * 50),
    "10 unequal": Design(tuple(np.geomspace(20, 400, 10).round().astype(int))),
    "50 skewed": Design(tuple(np.ceil(stats.lognorm.ppf((np.arange(50) + 0.5) / 50, 1.0, scale=25)).astype(int))),
    "2 treated": Design((40,) * 50, absorb=" | cluster + period", treated=2),
    "absorbed": Design((40,) * 50, absorb=" | pair"),
    "overlapping": Design((500,) * 30, periods=500, overlapping=True),
}


def draw(design: Design, rng: np.random.Generator) -> Data:
    """Data in which x, a, b and c have no effect, d is endogenous with none, and i, j and k are valid instruments."""
    clusters, rows = len(design.sizes), sum(design.sizes)
    cluster = np.repeat(np.arange(clusters), design.sizes)
    period = np.arange(rows) % design.periods
    data = {"cluster": cluster, "period": period, "pair": np.arange(rows) // 2}

    def shared(codes: np.ndarray) -> np.ndarray:
        return rng.normal(size=codes.max() + 1)[codes]

    data |= {name: shared(cluster) + rng.normal(size=rows) for name in "xabcijk"}
    noise = rng.normal(size=rows)
    if design.treated:
        data["x"] = 1.0 * (rng.permutation(clusters)[cluster] < design.treated) * (period >= design.periods // 2)
    if design.overlapping:
        data["x"] = shared(cluster)
        totals = rng.normal(size=(clusters, design.periods + HORIZON)).cumsum(axis=1)
        noise = (totals[:, HORIZON:] - totals[:, :-HORIZON]).ravel() / np.sqrt(HORIZON)
    by_cluster, by_period = (0.5 * shared(codes) + 0.25 * shared(codes) * data["x"] for codes in (cluster, period))
    by_cluster += 0.5 * shared(cluster) * (period >= design.periods // 2)
    data |= {"independent": noise, "clustered": noise + by_cluster, "dated": noise + by_period}
    data["effect"] = shared(cluster)
    data["both"] = noise + by_cluster + by_period
    data["d"] = data["i"] + data["j"] + data["k"] + 0.5 * noise + rng.normal(size=rows)
    return data


class Trial:
    """One draw, and the fits that several tests share."""

    def __init__(self, design: Design, seed: list[int]) -> None:
        self.design, self.data = design, draw(design, np.random.default_rng(seed))
        self.fit = cache(self._fit)

    def _fit(self, outcome: str, terms: str = "x + a + b + c", vcov=None, cluster=None) -> fwl.Fit:
        return fwl.regress(f"{outcome} ~ {terms}{self.design.absorb}", self.data, vcov=vcov, cluster=cluster, threads=1)

    def clustered(self, vcov: str | None = None, terms: str = "x + a + b + c") -> fwl.Fit:
        return self.fit("clustered", terms, vcov, "cluster")

    def two_way(self) -> fwl.Fit:
        return self.fit("both", cluster=("cluster", "period"))

    def share(self) -> float:
        """The p-value of the share of the clusters' effects, which have nothing to do with x."""
        data = self.data | {"y": self.data["independent"] + self.data["effect"]}
        row = fwl.regress("y ~ x | cluster", data, threads=1).omitted_bias("x", omit="cluster").table().iloc[0]
        return 2 * stats.t.sf(abs(row.share / row.std_error), row.df)

    def screen(self, **options: int) -> float:
        return fwl.screen(self.data, "dated", "x", by="period", rank_ic=False, threads=1, **options).p_value[0]

    def macbeth(self, **options: int) -> float:
        return fwl.fama_macbeth("dated ~ x", self.data, time="period", threads=1, **options).pvalue()["x"]


@dataclass(frozen=True)
class Method:
    """A test, and the designs that break its assumptions and so are left out."""

    pvalue: Callable[[Trial], float]
    default: bool = True
    unsuited: tuple[str, ...] = ()


IV, JOINT = "[d ~ i + j + k]", "a, b, c"
SERIAL = ("overlapping",)
NOT_OVERLAPPING = tuple(name for name in DESIGNS if name not in SERIAL)
METHODS = {
    "t, iid": Method(lambda t: t.fit("independent").pvalue()["x"], unsuited=SERIAL),
    "t, HC1": Method(lambda t: t.fit("independent", vcov="hc1").pvalue()["x"], False, SERIAL),
    "t, HC3": Method(lambda t: t.fit("independent", vcov="hc3").pvalue()["x"], False, SERIAL),
    "t, `cluster=`": Method(lambda t: t.clustered().pvalue()["x"]),
    "t, CR1": Method(lambda t: t.clustered("cr1").pvalue()["x"], False),
    "t, CR2": Method(lambda t: t.clustered("cr2").pvalue()["x"], False),
    "t, CR3": Method(lambda t: t.clustered("cr3").pvalue()["x"], False),
    "t, two-way `cluster=`": Method(lambda t: t.two_way().pvalue()["x"]),
    "t, Driscoll-Kraay": Method(lambda t: t.fit("dated", vcov=fwl.DriscollKraay("period")).pvalue()["x"]),
    "t, Newey-West": Method(
        lambda t: t.fit("independent", vcov=fwl.NeweyWest("period", "cluster")).pvalue()["x"],
        unsuited=("10 unequal", "50 skewed"),
    ),
    "wild bootstrap": Method(lambda t: t.clustered().wild_bootstrap("x", 399).pvalue),
    "joint, iid": Method(lambda t: t.fit("independent").test(JOINT).pvalue, unsuited=SERIAL),
    "joint, `cluster=`": Method(lambda t: t.clustered().test(JOINT).pvalue),
    "joint, CR1": Method(lambda t: t.clustered("cr1").test(JOINT).pvalue, False),
    "joint, CR2": Method(lambda t: t.clustered("cr2").test(JOINT).pvalue),
    "joint, two-way `cluster=`": Method(lambda t: t.two_way().test(JOINT).pvalue),
    "`f_test`, iid": Method(lambda t: t.fit("independent").f_test("x + a").pvalue, unsuited=SERIAL),
    "`f_test`, `cluster=`": Method(lambda t: t.clustered().f_test("x + a").pvalue),
    "`overid`, iid": Method(lambda t: t.fit("independent", IV).overid().pvalue, unsuited=SERIAL),
    "`overid`, HC1": Method(lambda t: t.fit("independent", IV, "hc1").overid().pvalue, unsuited=SERIAL),
    "`overid`, `cluster=`": Method(lambda t: t.clustered(terms=IV).overid().pvalue),
    "Anderson-Rubin, iid": Method(lambda t: t.fit("independent", IV).anderson_rubin().pvalue, unsuited=SERIAL),
    "Anderson-Rubin, `cluster=`": Method(lambda t: t.clustered(terms=IV).anderson_rubin().pvalue),
    "an effect's share of a bias": Method(Trial.share, unsuited=SERIAL),
    "`screen`": Method(Trial.screen),
    "`fama_macbeth`": Method(Trial.macbeth),
    "`fama_macbeth`, `lags=0`": Method(partial(Trial.macbeth, lags=0), False, NOT_OVERLAPPING),
    "`fama_macbeth`, `lags=20`": Method(partial(Trial.macbeth, lags=HORIZON - 1), False, NOT_OVERLAPPING),
    "`fama_macbeth`, `horizon=21`": Method(partial(Trial.macbeth, horizon=HORIZON), True, NOT_OVERLAPPING),
}
WIDTHS = {"width beside CR1's": "cr1", "width beside CR2's": "cr2"}


def run_trial(name: str, methods: list[str], seed: list[int]) -> dict[str, float]:
    """Each method's p-value, NaN where it gives none; and the width of the default interval beside the others."""
    warnings.simplefilter("ignore", fwl.FwlWarning)
    trial, found = Trial(DESIGNS[name], seed), {}
    for method in methods:
        try:
            found[method] = METHODS[method].pvalue(trial)
        except fwl.FwlError:
            found[method] = np.nan

    def width(vcov: str | None) -> float:
        return np.ptp(trial.clustered(vcov).confint().loc["x"])

    return found | {label: width(None) / width(vcov) for label, vcov in WIDTHS.items()}


def cell(pvalues: np.ndarray) -> str:
    """The share rejected, and in brackets the share of draws that got no test if that is not rare."""
    untested = np.isnan(pvalues).mean()
    return f"{np.mean(pvalues < 0.05):.1%}" + (f" ({untested:.0%})" if untested >= 0.05 else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the tests whose name holds this text")
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    rows = {label: [label] for label in (*(method for method in METHODS if args.only in method), *WIDTHS)}
    failures = []
    for number, name in enumerate(DESIGNS):
        methods = [method for method in rows if method in METHODS and name not in METHODS[method].unsuited]
        seeds = [[args.seed, number, repeat] for repeat in range(args.draws)]
        with ProcessPoolExecutor(args.processes) as pool:
            trials = list(pool.map(partial(run_trial, name, methods), seeds, chunksize=50))
        for label, row in rows.items():
            values = np.array([trial.get(label, np.nan) for trial in trials])
            row.append(f"{np.nanmedian(values):.2f}" if label in WIDTHS else cell(values) if label in methods else "")
            limit = OVERLAP_LIMIT if DESIGNS[name].overlapping else LIMIT
            if label in methods and METHODS[label].default and np.mean(values < 0.05) > limit:
                failures.append(f"{label} on {name}")
    print(markdown_table(["Test", *DESIGNS], list(rows.values())))
    print(f"\n{args.draws:,} draws, seed {args.seed}. Over the limit: {'; '.join(failures) or 'none'}.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
