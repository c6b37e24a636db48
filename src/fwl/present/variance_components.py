"""What a decomposition between workers and firms says of itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fwl.models.variance_components import Components
from fwl.present.formats import format_value, records_of
from fwl.present.sections import Section
from fwl.present.summary import dropped_rows_line

# The variance of a sum has the covariance twice.
_TIMES_IN_VARIANCE = np.array([1, 1, 2])


def columns(components: Components) -> dict[str, list[Any]]:
    """The table, with a row for each component."""
    worker, firm = components.worker, components.firm
    to_share = _TIMES_IN_VARIANCE / (components.outcome_variance or math.nan)
    return {
        "component": [f"var({worker})", f"var({firm})", f"cov({worker}, {firm})"],
        "plug_in": components.plug_in.tolist(),
        "corrected": components.corrected.tolist(),
        "plug_in_share": (components.plug_in * to_share).tolist(),
        "corrected_share": (components.corrected * to_share).tolist(),
        "simulation_error": components.simulation_errors.tolist(),
    }


def correlations(components: Components) -> dict[str, float]:
    """The correlation of worker and firm effects; NaN unless both variances are positive."""

    def of(worker: float, firm: float, covariance: float) -> float:
        return covariance / math.sqrt(worker * firm) if min(worker, firm) > 0 else math.nan

    return {"plug_in": of(*components.plug_in.tolist()), "corrected": of(*components.corrected.tolist())}


def section(components: Components) -> Section:
    """The table, and the method and the sample beneath it."""
    options, counts, table = components.options, components.counts, columns(components)
    if options.draws is None:
        del table["simulation_error"]
    plug_in, corrected = (format_value(one) or "undefined" for one in correlations(components).values())
    method = "exact" if options.draws is None else f"{options.draws:,} random projections, seed {options.seed}"
    lines = [
        f"Correlation of {components.worker} and {components.firm}: {plug_in} plug-in, {corrected} corrected",
        f"Variance of the outcome: {format_value(components.outcome_variance)}; the covariance's share counts it twice",
        f"Correction: leaving out each {options.leave_out}; {method}; largest leverage of a mover's match "
        f"{format_value(components.largest_leverage)}",
        f"Observations: {counts['nobs']:,}; {components.worker}: {counts['workers']:,} levels, of which "
        f"{counts['movers']:,} move; {components.firm}: {counts['firms']:,} levels; matches: {counts['matches']:,}",
        *_stayers_line(components),
        *dropped_rows_line(components.dropped_rows),
        *components.notes,
    ]
    if components.corrected[:2].min() < 0:
        lines.append(
            "A corrected variance is below zero: the true one is small beside the noise, or errors are correlated in "
            "a way that the correction does not allow for."
        )
    headed = {name.replace("plug_in", "plug-in").replace("_", " "): values for name, values in table.items()}
    return Section(f"Variance components: {components.formula}", headed, lines)


def _stayers_line(components: Components) -> list[str]:
    options, name = components.options, f"var({components.worker})"
    if options.leave_out == "row" or components.counts["movers"] == components.counts["workers"]:
        return []
    if not components.borrowed:
        return [f"Stayers: errors taken as independent, so {name} includes whatever lasts through a stayer's match"]
    independent = format_value(components.corrected[0] + components.borrowed)
    return [f"Stayers: errors covary within a match as movers' do; if they are independent, {name} is {independent}"]


def as_dict(components: Components) -> dict[str, Any]:
    """The summary as plain Python data."""
    options = components.options
    return {
        "formula": components.formula,
        "worker": components.worker,
        "firm": components.firm,
        "components": records_of(columns(components)),
        "correlation": correlations(components),
        "outcome_variance": components.outcome_variance,
        "leave_out": options.leave_out,
        "stayers": options.stayers if options.leave_out == "match" else "independent",
        "borrowed_for_stayers": components.borrowed,
        "draws": options.draws,
        "seed": None if options.draws is None else options.seed,
        "largest_leverage": components.largest_leverage,
        **components.counts,
        "dropped_rows": dict(components.dropped_rows),
        "notes": list(components.notes),
    }
