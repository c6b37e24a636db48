"""A panel for event studies, and its dummies written out."""

import numpy as np
import pandas as pd

NEVER = -1000


def event_panel(seed=0, units=60, periods=8, never=NEVER):
    """Units are first treated in 2003, 2004 or 2006, or have the event time `never`. Some rows are absent."""
    rng = np.random.default_rng(seed)
    unit, year = np.repeat(np.arange(units), periods), np.tile(2000 + np.arange(periods), units)
    first = np.array([2003, 2004, 2006, np.inf])[unit % 4]
    frame = pd.DataFrame({"unit": unit, "year": year, "first": first, "state": unit % 7, "treat": unit % 2})
    frame["rel"] = np.where(np.isfinite(first), year - first, never)
    frame["region"] = np.array(["east", "north", "west"])[unit % 3]
    frame["x"], frame["t"], frame["s"] = rng.normal(size=(3, len(frame)))
    frame["w"] = rng.uniform(0.5, 2, len(frame))
    frame["y"] = np.sin(unit) + 0.1 * (year - 2000) + (year >= first) + 0.5 * frame.x + rng.normal(size=len(frame))
    return frame[rng.random(len(frame)) < 0.9].reset_index(drop=True)


def written_out(frame, variable, levels, times=None):
    """The frame with a column for each of some levels, and the names of those columns."""
    suffix, factor = (f":{times}", frame[times]) if times else ("", 1.0)
    columns = {f"{variable}::{level}{suffix}": (frame[variable] == level) * factor for level in levels}
    return frame.assign(**columns), list(columns)
