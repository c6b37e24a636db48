"""Time fwl.regress beside fereg, pyfixest and R's fixest, and check that the answers agree.

The Python tools take turns in one process, each on every core; fixest runs in R. Time is the best of the repeats, from
the data to standard errors. Memory is the resident peak during the first full-sized call, less what was held before it.
The exit status is 1 if a peer's rows or coefficients differ from fwl's.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.measure import figure, geometric_mean, machine, markdown_table, write_json
from benchmarks.peers import PEERS, Job, Result, installed, measure
from benchmarks.real import REAL
from benchmarks.workloads import CATEGORIES, REGRESSIONS, STRESS, VARIANTS
from fwl.errors import NotEstimable

GROUPS = {"main": list(REGRESSIONS), "stress": list(STRESS), "categories": list(CATEGORIES), "real": list(REAL)}
GROUPS["all"] = [name for names in GROUPS.values() for name in names]
COEFFICIENT_TOLERANCE = 1e-3  # in standard errors; the peers stop iterating at about 1e-6 to 1e-8
SE_TOLERANCE = 1e-3  # relative; past it is a note, not a failure, since the peers count redundant levels


@dataclass
class Comparison:
    """What each tool made of one job."""

    job: Job
    results: dict[str, Result]
    failures: dict[str, str]

    @property
    def name(self) -> str:
        variant = [] if self.job.variant == "plain" else [self.job.variant]
        rows = self.results["fwl"].nobs if self.results else self.job.rows
        return ", ".join([self.job.workload, *variant, f"{rows:,} rows"])

    def value(self, tool: str, quantity: str) -> float | None:
        return getattr(self.results[tool], quantity) if tool in self.results else None

    def speed_up(self, peer: str) -> float | None:
        ours, theirs = self.value("fwl", "seconds"), self.value(peer, "seconds")
        return theirs / ours if ours and theirs else None

    def differences(self) -> Iterator[tuple[bool, str]]:
        """Each way in which a peer's answer is not fwl's, and whether it is serious."""
        for peer, theirs in self.results.items():
            ours = self.results["fwl"]
            coef_gap = np.max(np.abs(np.subtract(theirs.coef, ours.coef)) / ours.se)
            se_gap = np.max(np.abs(np.divide(theirs.se, ours.se) - 1))
            if theirs.nobs != ours.nobs:
                yield True, f"{peer} uses {theirs.nobs:,} rows and fwl {ours.nobs:,}"
            if not coef_gap <= COEFFICIENT_TOLERANCE:
                yield True, f"{peer}'s coefficients differ by {coef_gap:.2g} standard errors"
            if not se_gap <= SE_TOLERANCE:
                yield False, f"{peer}'s standard errors differ by {se_gap:.2%}"


def compare(job: Job, tools: list[str]) -> Comparison:
    try:
        comparison = Comparison(job, *measure(tools, job))
    except NotEstimable as refusal:  # a small draw of a sparse workload can be all singletons
        comparison = Comparison(job, {}, {"fwl": str(refusal)})
    times = ", ".join(f"{tool} {figure(comparison.value(tool, 'seconds'), ' s')}" for tool in tools)
    print(f"{comparison.name}: {times}", file=sys.stderr)
    return comparison


def report(comparisons: list[Comparison], peers: list[str]) -> str:
    tools = ["fwl", *peers]
    times = [
        [c.name, *(figure(c.value(tool, "seconds")) for tool in tools), *(figure(c.speed_up(p), "x") for p in peers)]
        for c in comparisons
    ]
    means = [figure(geometric_mean(c.speed_up(peer) for c in comparisons), "x") for peer in peers]
    times.append(["geometric mean", *[""] * len(tools), *means])
    memory = [[c.name, *(figure(c.value(tool, "megabytes")) for tool in tools)] for c in comparisons]
    notes = [f"- {c.name}: {tool}: {reason}" for c in comparisons for tool, reason in c.failures.items()]
    differences = [f"- {c.name}: {text}" for c in comparisons for _, text in c.differences()]
    if not differences and any(c.speed_up(peer) for c in comparisons for peer in peers):
        differences = ["Rows, coefficients and standard errors agree wherever fwl and a peer both finished."]
    sections = [
        markdown_table(["Seconds", *tools, *(f"speed-up over {peer}" for peer in peers)], times),
        markdown_table(["Peak extra memory, MB", *tools], memory),
        "\n".join(notes),
        "\n".join(differences),
    ]
    return "\n\n".join(filter(None, sections))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="+", default=["main"], choices=[*GROUPS, *GROUPS["all"]])
    parser.add_argument("--variants", nargs="+", default=["plain"], choices=["all", *VARIANTS])
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS, help="those not installed are left out")
    parser.add_argument("--rows", nargs="+", type=int, default=[Job.rows], help="some workloads take other sizes")
    parser.add_argument("--seed", type=int, default=Job.seed)
    parser.add_argument("--repeats", type=int, default=Job.repeats)
    parser.add_argument("--timeout", type=float, default=Job.timeout, help="seconds for one tool on one workload")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    workloads = [name for choice in args.workloads for name in GROUPS.get(choice, [choice])]
    variants = VARIANTS if "all" in args.variants else args.variants
    peers = [peer for peer in args.peers if installed(peer)]
    jobs = (
        Job(workload, variant, rows, args.seed, args.repeats, args.timeout)
        for rows, variant, workload in product(args.rows, variants, workloads)
    )
    comparisons = [compare(job, ["fwl", *peers]) for job in jobs]

    setting = machine(["fwl", *(peer for peer in peers if peer != "fixest")])
    print(f"Seed {args.seed}, best of {args.repeats} or more. {setting}.\n\n{report(comparisons, peers)}")
    write_json(args.json, {"machine": setting, "comparisons": [asdict(c) for c in comparisons]})
    return int(any(serious for c in comparisons for serious, _ in c.differences()))


if __name__ == "__main__":
    sys.exit(main())
