"""Why a signal has no residual or no test, or a period no coefficient."""

from __future__ import annotations

from enum import StrEnum

import numpy as np

from fwl.kernels.group_solve import Moments
from fwl.linalg.noise import is_constant


class Status(StrEnum):
    """What became of a signal. Users get the plain text, `str(status)`."""

    OK = "ok"
    # Of a signal in a group, from the least to the most particular.
    NO_VALUES = "no usable rows"
    TOO_SMALL = "fewer rows than min_size"
    TOO_FEW = "too few rows for the controls and effects"
    CONSTANT = "constant"
    SPANNED = "spanned by the controls and effects"
    # Of a period in a Fama-MacBeth regression.
    NOTHING_VARIES = "no term varies net of the controls and effects"
    # Of a slope in a screen.
    OUTCOME_SPANNED = "the outcome is spanned by the controls and effects"
    EXACT = "the fit is exact"
    CANCELLED = "the scores cancel under this covariance"
    VARIES_IN_ONE_CLUSTER = "it varies in only one cluster"
    RESTS_ON_ONE_CLUSTER = "it rests on about one cluster"
    SHORT_FOR_HORIZON = "too few periods for the horizon"

    @property
    def code(self) -> int:
        """The number that stands for it in an array."""
        return STATUS_BY_CODE.index(self)


STATUS_BY_CODE = tuple(Status)


def status_codes(moments: Moments, min_size: int) -> np.ndarray:
    """The code of each signal's status in each group."""
    # NaN only in a group that is known to have rows to spare.
    spare_rows = moments.rows - moments.singletons - moments.absorbed_rank - moments.control_rank
    sizes = np.abs(moments.mean) * np.sqrt(moments.weight)
    spreads = np.sqrt(np.maximum(moments.total, 0.0))
    # Each line overrides those before it.
    codes = np.full(moments.rows.shape, Status.SPANNED.code)
    codes[is_constant(sizes, spreads)] = Status.CONSTANT.code
    codes[spare_rows <= 0] = Status.TOO_FEW.code
    codes[moments.xx > 0] = Status.OK.code
    codes[moments.rows < min_size] = Status.TOO_SMALL.code
    codes[moments.rows == 0] = Status.NO_VALUES.code
    return codes


def overall_status(moments: Moments, min_size: int) -> Status:
    """The most particular reason why nothing is left of a signal in some groups."""
    return STATUS_BY_CODE[status_codes(moments, min_size).max()]
