"""p-values adjusted for the number of tests."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from fwl.errors import unknown
from fwl.inference.normal_draws import absolute_draws, symmetric_root

METHODS = {
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
    "holm": "Holm",
    "bonferroni": "Bonferroni",
    "none": "not adjusted",
}
ROMANO_WOLF = "romano-wolf"
# Where the estimates' scores are at hand.
METHODS_WITH_SCORES = {ROMANO_WOLF: "Romano-Wolf"} | METHODS
_SPELLINGS = {"fdr": "bh", "bonf": "bonferroni"} | dict.fromkeys(("rw", "rwolf", "romanowolf"), ROMANO_WOLF)


def adjustment(name: str | None, methods: Mapping[str, str] = METHODS) -> str:
    """The key in `methods` that the user means."""
    typed = re.sub(r"[-_ ]", "", str(name).lower().removeprefix("fdr_"))
    in_full = {title.lower().replace("-", ""): method for method, title in methods.items()}
    method = (in_full | _SPELLINGS).get(typed, typed)
    if method not in methods:
        raise unknown("adjustment", name, methods)
    return method


def adjusted(pvalues: np.ndarray, method: str) -> np.ndarray:
    """The least level at which each test rejects. A NaN is not a test: it stays NaN and is not counted."""
    count = int(np.count_nonzero(~np.isnan(pvalues)))
    order, ranks = np.argsort(pvalues)[:count], np.arange(1, count + 1)
    rising = pvalues[order]
    if method in ("bh", "by"):
        dependence = (1 / ranks).sum() if method == "by" else 1.0
        rising = np.minimum.accumulate((rising * count * dependence / ranks)[::-1])[::-1]
    elif method == "holm":
        rising = np.maximum.accumulate(rising * ranks[::-1])
    elif method == "bonferroni":
        rising = rising * count
    result = np.full(len(pvalues), np.nan)
    result[order] = np.minimum(rising, 1.0)
    return result


def romano_wolf(pvalues: np.ndarray, correlations: np.ndarray, *, reps: int, seed: int | None) -> np.ndarray:
    """Romano and Wolf's step-down p-values, from draws of normal statistics that have these correlations.

    Each draw is turned into p-values and compared with the tests' own. So the draws supply only the dependence, and
    each test keeps its own standard error and degrees of freedom. None of the p-values may be NaN.
    """
    from scipy import special

    order, count = np.argsort(pvalues, kind="stable"), len(pvalues)
    root = symmetric_root(*np.linalg.eigh(correlations))
    root = (root / np.linalg.norm(root, axis=0))[:, order]
    sizes = -special.ndtri(pvalues[order] / 2)
    exceeded = np.zeros(count)
    for draws in absolute_draws(root, reps, seed):
        # At each step, the largest among the hypotheses that earlier steps have not rejected.
        exceeded += (np.maximum.accumulate(draws[:, ::-1], axis=1)[:, ::-1] >= sizes).sum(axis=0)
    # Whatever the draws say, each step's chance lies between that of one test and Bonferroni's bound.
    steps = np.clip((exceeded + 1) / (reps + 1), pvalues[order], pvalues[order] * np.arange(count, 0, -1))
    result = np.empty(count)
    result[order] = np.maximum.accumulate(steps)
    return result
