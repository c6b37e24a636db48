"""The functions and methods that a formula may apply to a column, by the rows that each one reads.

What is in none of these sets is refused, so a function that reads the order of rows cannot be overlooked.
"""

from __future__ import annotations

import numpy as np


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODULES = _names("np contr")
# What `expression.py` wraps round operands. They are defined where code is run.
ARITHMETIC = _names("_real _number _product _bits _dates")

# Learnt from all the rows, or from all those of a group, and then applied to each row.
SPLINES = _names("bs cr cs cc")
CROSS_SECTIONAL = _names("rank normal_scores winsorize")
STATEFUL = _names("center scale standardize poly") | SPLINES | CROSS_SECTIONAL

# These read the rows of other periods, by unit= and time=.
LAGS = _names("lag lead diff")

# Functions that say what a missing value becomes, so that the columns inside them may have some.
FILLS = _names("fillna nan_to_num combine_first fmax fmin")
TESTS = _names("isna isnull notna notnull isnan isfinite")
CHOICES = _names("where mask select")

# Each result depends on its own row. So does that of every ufunc; see `is_ufunc`.
ELEMENTWISE = (
    _names("I exp10 clip round around fix sinc i0 isclose isposinf isneginf between")
    | _names("eq ne lt le gt ge sub mul div truediv floordiv radd rsub rmul rdiv rtruediv rfloordiv rmod rpow")
    | _names("astype to_numpy copy asarray array ones_like zeros_like full_like int float str bool")
    | _names("float32 float64 int8 int16 int32 int64 datetime64 timedelta64")
    | FILLS
    | TESTS
    | _names("where mask")
)
# Each result depends on its own row of a list of columns.
OF_LISTS = _names("select choose case_when column_stack")
# Each row is looked up in a table. The number says which argument has the rows, counting a method's owner as the first.
LOOKUPS = {"isin": 0, "map": 0, "replace": 0, "digitize": 0, "interp": 0, "hashed": 0, "searchsorted": 1, "polyval": 1}

# One value from all the rows, in whatever order they come.
SUMMARIES = (
    _names("mean median std var sem skew kurt kurtosis min max sum prod count nunique any all corr cov dot")
    | _names("nanmean nanmedian nanstd nanvar nanmin nanmax nansum nanprod average amin amax ptp count_nonzero")
    | _names("size norm")
)
# One value for each share that is asked for.
QUANTILES = _names("quantile percentile nanquantile nanpercentile")
# A table from all the rows.
TABLES = _names("mode value_counts")
# Ways to rank that give tied rows the same rank.
FAIR_RANKS = _names("average min max dense")

# The functions that need no np. before them.
BARE = _names("I log log2 log10 exp exp2 exp10 sqrt abs round log1p expm1 int float str bool hashed") | STATEFUL | LAGS

# Calls that belong elsewhere or to another tool, with what to do instead.
MISPLACED = {
    "i": "i() is a term of its own, right of the ~ and left of any bar.",
    "ib": "write Stata's ib(2003).year as i(year, ref=2003).",
    "ln": "write log(x).",
    "factor": "write C(g).",
    "offset": "give it to poisson, logit or probit beside the formula, as in offset='log(pop)' or --offset.",
    **dict.fromkeys(
        _names("sw sw0 csw csw0 mvsw"),
        "steps make several models. Fit them with fwl.regress_many, and make each a whole term or effect: "
        "sw(lag(a), lag(b)) and not lag(sw(a, b)).",
    ),
}

# These only choose the words of a refusal.
ORDER_READERS = (
    _names("lag lead diff shift pct_change rolling expanding ewm ffill bfill pad backfill interpolate roll flip sort")
    | _names("cumsum cumprod cummax cummin cumcount nancumsum nancumprod accumulate gradient ediff1d convolve")
    | _names("first last nth head tail iloc iat loc at take argsort argmax argmin idxmax idxmin duplicated unique")
    | _names("sort_values reset_index factorize ngroup index")
)


def is_elementwise(name: str) -> bool:
    """Whether each result of a function depends on the same element of its arguments alone."""
    return name in ELEMENTWISE or name in ARITHMETIC or is_ufunc(name)


def is_ufunc(name: str) -> bool:
    """Whether numpy has a function of this name that works on each element by itself."""
    function = vars(np).get(name)
    return isinstance(function, np.ufunc) and function.signature is None
