"""Tail probabilities and critical values."""

from __future__ import annotations

from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwl.errors import FwlError

# Functions of scipy.special that a command has loaded without the rest of that package.
preloaded: dict[str, Any] = {}


def _special(name: str) -> Any:
    return preloaded.get(name) or getattr(import_module("scipy.special"), name)


def t_pvalue(statistic: ArrayLike, df: ArrayLike) -> np.ndarray:
    """Two-sided, under Student's t."""
    return 2 * _special("stdtr")(df, -np.abs(statistic))


def t_critical(level: float, df: ArrayLike) -> np.ndarray:
    """The multiple of a standard error that gives a two-sided interval at this level."""
    return -_special("stdtrit")(df, (1 - check_share("level", level)) / 2)


def f_pvalue(statistic: float, df_num: float, df_den: float) -> float:
    """The upper tail of F; with infinite `df_den`, of chi-squared over its degrees of freedom."""
    if np.isinf(df_den):
        return float(_special("chdtrc")(df_num, statistic * df_num))
    return float(_special("fdtrc")(df_num, df_den, statistic))


def f_critical(alpha: float, df_num: float, df_den: float) -> float:
    """The value that F exceeds with probability `alpha`."""
    if np.isinf(df_den):
        return float(_special("chdtri")(df_num, check_share("alpha", alpha)) / df_num)
    return float(_special("fdtri")(df_num, df_den, 1 - check_share("alpha", alpha)))


def check_share(name: str, value: float) -> float:
    """A level or a size of a test, which must lie strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < value < 1:
        raise FwlError(f"{name} must lie between 0 and 1, as in 0.95 or 0.05, not {value!r}.")
    return float(value)
