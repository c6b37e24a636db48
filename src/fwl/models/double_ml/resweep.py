"""Sweeping the effects out of a learner's training rows alone, where the sweep of all the rows would mislead it.

A control that varies only in held-out rows, as a rare level's dummy may, leaves a faint trace in the training rows
through the effects that they share. A slope on that trace is noise, and huge in the rows that it then predicts.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.columns.held import Held
from fwl.projection.cholesky import UNRESOLVED
from fwl.sample.sample import Sample

# A combination of controls is faint in some rows if they have less than this share of their due of its squares.
_FAINT = 0.25
# Weights must be positive, so rows are held out by multiplying theirs by this.
_HELD_OUT = 1e-8


def has_faint_controls(training: np.ndarray, whole: np.ndarray, share: float) -> bool:
    """From the swept controls' cross products in the training rows, which are this `share` of all, and in all."""
    lengths = np.sqrt(whole.diagonal())
    lengths[lengths == 0] = 1.0
    excess = (training - _FAINT * share * whole) / lengths / lengths[:, None]
    try:
        np.linalg.cholesky(excess + UNRESOLVED * np.eye(len(excess)))
    except np.linalg.LinAlgError:
        return True
    return False


def swept_on(sample: Sample, training: np.ndarray) -> Sample:
    """The same rows and levels, under weights with which only the rows in the mask `training` decide the effects."""
    weights = np.where(training, 1.0, _HELD_OUT)
    if sample.rules.weight is not None:
        weights *= np.concatenate(sample.map(lambda part: part.weights if part.size else np.empty(0), []))
    return sample.with_weights(replace(Held.of("weights", sample, weights), centre=sample.typical_weight))


def is_left(squares: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Whether that sweep leaves anything of some columns, from their squares in the training rows after and before."""
    return squares > UNRESOLVED * before
