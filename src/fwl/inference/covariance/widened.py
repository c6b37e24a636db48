"""A covariance that allows for a bias of known size and unknown sign."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.inference.covariance.estimator import Covariance

WIDENED = "widened for bias"
# A bias below this share of a standard error costs a 95% interval under one point of coverage, and is ignored.
_IMMATERIAL = 0.25


def widened(covariance: Covariance, biases: np.ndarray) -> Covariance:
    """A covariance plus the squares of the estimates' biases, as far as they are material."""
    excess = np.fmax(np.square(biases) - _IMMATERIAL**2 * covariance.matrix.diagonal(), 0.0)
    if not excess.any():
        return covariance
    # The biases mostly move together, but not so exactly that a contrast is free of them.
    signed = np.copysign(np.sqrt(excess), biases)
    extra = (np.outer(signed, signed) + np.diag(excess)) / 2
    return replace(
        covariance,
        matrix=covariance.matrix + extra,
        label=f"{covariance.label}, {WIDENED}",
        adaptive=False,  # a joint test must keep the widening
        ways=tuple(replace(way, matrix=way.matrix + extra / len(covariance.ways)) for way in covariance.ways),
        unrepaired=None if covariance.unrepaired is None else covariance.unrepaired + extra,
    )
