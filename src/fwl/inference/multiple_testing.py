"""p-values adjusted for the number of tests."""

from __future__ import annotations

import numpy as np

from fwl.errors import unknown

METHODS = {
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
    "holm": "Holm",
    "bonferroni": "Bonferroni",
    "none": "not adjusted",
}


def adjustment(name: str | None) -> str:
    """The key in `METHODS` that the user means."""
    method = str(name).lower().removeprefix("fdr_")
    if method not in METHODS:
        raise unknown("adjustment", name, METHODS)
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
