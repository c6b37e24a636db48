"""The estimated absorbed effects, as the user holds them."""

from __future__ import annotations

from typing import Any

from fwl.data.ids import label_order
from fwl.estimation.absorbed import effect_values
from fwl.estimation.solve import Estimate
from fwl.sample.labels import own_names


def effect_frames(estimate: Estimate) -> dict[str, Any]:
    """Each effect by name: a Series by level, or a DataFrame if it has slopes."""
    import pandas as pd

    found = {}
    for effect in effect_values(estimate):
        absorbed, order = effect.absorbed, label_order(effect.levels.labels)
        labels = own_names(estimate.design.sample.source, effect.levels)
        index = pd.Index(labels).set_names([variable.name for variable in absorbed.key])
        columns = ["Intercept", *(slope.name for slope in absorbed.slopes)]
        frame = pd.DataFrame(effect.values[order], index[order], columns)
        if not absorbed.intercepts:
            frame = frame.iloc[:, 1:]
        found[absorbed.name] = frame if absorbed.slopes else frame["Intercept"].rename(absorbed.name)
    return found
