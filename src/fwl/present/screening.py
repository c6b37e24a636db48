"""A screen's table, cut down for reading."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.inference.multiple_testing import METHODS
from fwl.models.screen.fit import Screening
from fwl.projection.grouped.status import Status

_HEADINGS = {
    "term": "signal",
    "outcome": "outcome",
    "estimate": "estimate",
    "statistic": "t",
    "p_value": "p",
    "q_value": "q",
    "fm_statistic": "FM t",
    "ic": "IC",
    "ic_statistic": "IC t",
    "rank_ic": "rank IC",
    "ic_ratio": "IC ratio",
    "surviving_share": "survives",
    "periods": "periods",
    "nobs": "rows",
}


def digest(screening: Screening) -> tuple[dict[str, list[Any]], str, list[str]]:
    """The main columns with the strongest evidence first, a title and notes."""
    table = screening.table
    outcomes = list(dict.fromkeys(table["outcome"]))
    shown = [name for name in _HEADINGS if name in table]
    if len(outcomes) == 1:
        shown.remove("outcome")
    if "periods" not in table:  # without groups it repeats t
        shown.remove("ic_statistic")
    order = np.argsort(table["p_value"], kind="stable")
    columns = {_HEADINGS[name]: np.asarray(table[name])[order].tolist() for name in shown}

    tests = int(np.count_nonzero(~np.isnan(table["p_value"])))
    notes = [
        f"Standard errors: {screening.covariance}",
        f"q: p over {tests:,} {'test' if tests == 1 else 'tests'}, {METHODS[screening.adjustment]}",
        "survives: the share of a signal's variance that the controls and effects leave",
        *(lost.describe() for lost in screening.lost),
    ]
    for term, outcome, status in zip(table["term"], table["outcome"], table["status"], strict=True):
        if status != Status.OK:
            against = f" on {outcome!r}" if len(outcomes) > 1 else ""
            notes.append(f"No test of '{term}'{against}: {status}")
    return columns, f"Screen: {', '.join(outcomes)}", notes
