"""Running the Python in a formula, with arithmetic that does not depend on how columns are stored."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, reduce
from types import CodeType
from typing import Any

import numpy as np

from fwl.errors import FwlError, unknown
from fwl.formula.variable import Variable
from fwl.formula.vocabulary import CROSS_SECTIONAL

_LARGEST_EXACT = 2**62  # safely inside int64, even as judged by a rounded product
_FROM_NUMPY = ("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt")
_BUILTINS = ("abs", "round", "int", "float", "str", "bool", "range", "list")


class CodeFailed(FwlError):
    """Code that raised an exception on the rows that it was given."""


def run_code(variable: Variable, code: str, **names: object) -> Any:
    """Evaluate some of a variable's code with further `names` in scope, turning what it raises into a refusal."""
    try:
        with np.errstate(all="ignore"):
            return eval(_compiled(code), _functions() | names)
    except FwlError:
        raise
    except NameError as error:
        if error.name in CROSS_SECTIONAL:
            raise FwlError(f"In '{variable.name}', give the column first and unnamed, as in {error.name}(x).") from None
        known = [name for name in _functions() if not name.startswith("_")]
        advice = "" if names else " Only the first argument may read a column, and text needs quotes."
        raise FwlError(f"In '{variable.name}': {unknown('function', error.name, known)}{advice}") from None
    except Exception as error:
        raise CodeFailed(f"Cannot evaluate '{variable.name}': {error}") from error


@contextmanager
def refusing_bad_options(variable: Variable) -> Iterator[None]:
    """Turn what unsuitable options of a call, such as the degree of `poly` or the base of `C`, raise into a refusal."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FwlError:
        raise
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise FwlError(f"Cannot evaluate '{variable.name}': {error}") from error


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


@cache
def _functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    basics = {name: getattr(builtins, name) for name in _BUILTINS}
    helpers = {helper.__name__: helper for helper in (_real, _number, _product, _bits, _among_texts, _options)}
    # Saved files rely on these, so none is left to formulaic, whose own exp10 is the tenth power.
    mathematics = {name: getattr(np, name) for name in _FROM_NUMPY}
    mathematics |= {"np": np, "I": lambda x: x, "exp10": lambda x: np.power(10.0, x)}
    imports = {"__builtins__": {"__import__": __import__}}  # numpy's methods import through their caller's frame
    return imports | basics | dict(TRANSFORMS) | helpers | mathematics


def _options(*args: Any, **keywords: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, keywords


def _kind(values: Any) -> str:
    """numpy's letter for the kind of some values; "" if they have none."""
    return "i" if type(values) is int else getattr(getattr(values, "dtype", None), "kind", "")


def _is_text(values: Any) -> bool:
    import pandas as pd

    if not isinstance(values, pd.Series | np.ndarray) or _kind(values) not in ("O", "U"):
        return False
    return any(isinstance(value, str | bytes) for value in np.ravel(values))


def _real(values: Any) -> Any:
    """Doubles, which a power cannot overflow."""
    return values.astype(float) if hasattr(values, "astype") and _kind(values) in ("b", "i", "u") else values


def _number(values: Any) -> Any:
    """Truth values as 0 and 1, so that adding them counts."""
    return values.astype(np.int64) if _kind(values) == "b" else values


def _product(*factors: Any) -> Any:
    return reduce(_times, factors)


def _times(a: Any, b: Any) -> Any:
    """Exact for whole numbers, which may be ids, unless that would overflow."""
    if any(_is_text(factor) for factor in (a, b)):  # Python would repeat it
        raise TypeError("text cannot be multiplied. Convert it to numbers.")
    product = _real(a) * _real(b)
    exact = _kind(a) == _kind(b) == "i" and not np.any(np.abs(product) >= _LARGEST_EXACT)
    return a * b if exact else product


def _bits(values: Any) -> Any:
    """What & and | can take. Truth values and whole numbers arrive as doubles if some are missing."""
    return np.nan_to_num(values).astype(np.int64) if _kind(values) == "f" else values


def _among_texts(values: Any, texts: Sequence[str]) -> Any:
    """`isin`, with dates read from the texts as `==` reads them. Some releases of pandas would find none."""
    if _kind(values) in ("M", "m"):
        import pandas as pd

        return values.isin(pd.array(list(texts), values.dtype))
    return values.isin(texts)
