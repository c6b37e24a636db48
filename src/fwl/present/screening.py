"""A screen's table, cut down for reading."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.inference.multiple_testing import METHODS
from fwl.models.screen import Screening
from fwl.projection.grouped.rescaling import OK

_HEADINGS = {
    "term": "signal",
    "outcome": "outcome",
    "estimate": "estimate",
    "statistic": "t",
    "p_value": "p",
    "q_value": "q",
    "fm_statistic": "FM t",
    "ic": "IC",
    "ic_ratio": "IC ratio",
    "surviving_share": "survives",
    "periods": "periods",
    "nobs": "rows",
}


def digest(screening: Screening) -> tuple[dict[str, list[Any]], str, list[str]]:
    """The main columns with the strongest evidence first, a title and notes."""
    table = screening.table
    outcomes, order = list(dict.fromkeys(table["outcome"])), np.argsort(table["p_value"], kind="stable")
    shown = [name for name in _HEADINGS if name in table and (name != "outcome" or len(outcomes) > 1)]
    columns = {_HEADINGS[name]: np.asarray(table[name])[order].tolist() for name in shown}
    tests = int(np.count_nonzero(~np.isnan(table["p_value"])))
    notes = [
        f"Standard errors: {screening.covariance}",
        f"q: p over {tests:,} test{'s' * (tests != 1)}, {METHODS[screening.adjustment]}",
        "survives: the share of a signal's variance that the controls and effects leave",
    ]
    failures = zip(table["term"], table["outcome"], table["status"], strict=True)
    notes += [
        f"No test of '{term}'{f' on {outcome!r}' * (len(outcomes) > 1)}: {status}"
        for term, outcome, status in failures
        if status != OK
    ]
    return columns, f"Screen: {', '.join(outcomes)}", notes
