"""Numbers as a table prints them: never with an `e`, and never rounded to zero unless that is asked for."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from fwl.checks import described
from fwl.errors import FwlError

_MOST_DIGITS = 15
_USUAL_DIGITS = 4
# A number too small for the decimals that were asked for shows this many significant digits.
_LEAST_SIGNIFICANT = 2
# Outside this range nobody can count the zeros, so a power of ten is written out.
_SMALLEST_PLAIN, LARGEST_PLAIN = 1e-7, 1e12
# From here on thousands are separated, and by default one decimal is enough.
_LARGE = 1e4
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True, kw_only=True)
class Numeral:
    """A rounded number, in the pieces by which a column lines it up."""

    value: float  # before rounding
    whole: str  # the digits before the point, without a sign
    fraction: str = ""  # the point and the digits after it
    power: int | None = None  # of ten
    negative: bool = False
    brackets: str = ""  # the opening and the closing one
    stars: int = 0
    is_count: bool = False  # a count is centred, since lining millions up at the point would widen the column

    @property
    def before_point(self) -> str:
        """The plain text to the left of the decimal point."""
        return self.brackets[:1] + ("-" if self.negative else "") + self.whole

    @property
    def from_point(self) -> str:
        """The rest of the plain text."""
        power = "" if self.power is None else "\N{MULTIPLICATION SIGN}10" + str(self.power).translate(_SUPERSCRIPTS)
        return self.fraction + power + self.brackets[1:] + "*" * self.stars

    def __str__(self) -> str:
        return self.before_point + self.from_point


@dataclass(frozen=True)
class Rounding:
    """How many digits a number shows."""

    digits: int = _USUAL_DIGITS
    rule: str = "usual"  # or "least" decimals, "exact" decimals, or "significant" digits

    @classmethod
    def of(cls, digits: Any) -> Rounding:
        """From the argument `digits`."""
        if digits is None:
            return cls()
        match = re.fullmatch(r"([rs]?)(\d{1,2})", str(digits)) if isinstance(digits, str | Integral) else None
        if match is None or int(match[2]) > _MOST_DIGITS or (match[1] == "s" and not int(match[2])):
            raise FwlError(
                f"digits must be a number of decimals from 0 to {_MOST_DIGITS}, 's3' for three significant digits or "
                f"'r3' for three decimals even where that shows 0.000, not {described(digits)}."
            )
        return cls(int(match[2]), {"": "least", "r": "exact", "s": "significant"}[match[1]])

    def numeral(self, value: float) -> Numeral:
        """A number that is not NaN, rounded."""
        size = abs(value)
        if self.rule != "exact" and 0 < size < math.inf and not _SMALLEST_PLAIN <= size < LARGEST_PLAIN:
            mantissa, power = f"{size:.{max(self.digits, _LEAST_SIGNIFICANT) - 1}e}".split("e")
            return Numeral(value=value, whole=mantissa[0], fraction=mantissa[1:], power=int(power), negative=value < 0)
        return fixed(value, self._decimals(size))

    def _decimals(self, size: float) -> int:
        if self.rule == "exact" or size in (0, math.inf):
            return self.digits
        if self.rule == "significant":
            return _decimals_for(size, self.digits)
        if self.rule == "least":
            return self.digits if size >= 10.0**-self.digits else _decimals_for(size, _LEAST_SIGNIFICANT)
        return 1 if size >= _LARGE else max(self.digits, _decimals_for(size, self.digits))


def fixed(value: float, decimals: int) -> Numeral:
    """A number with so many decimals."""
    if math.isinf(value):
        return Numeral(value=value, whole="∞", negative=value < 0)
    size = round(abs(value), decimals)
    whole, point, fraction = f"{size:{',' if size >= _LARGE else ''}.{decimals}f}".partition(".")
    return Numeral(value=value, whole=whole, fraction=point + fraction, negative=value < 0 and size > 0)


def count(value: float) -> Numeral:
    """A whole number, with its thousands separated."""
    return Numeral(value=int(value), whole=f"{abs(int(value)):,}", negative=value < 0, is_count=True)


def _decimals_for(size: float, significant: int) -> int:
    """The decimals that show so many significant digits, once rounded."""
    power = int(f"{size:.{significant - 1}e}".split("e")[1])
    return max(significant - 1 - power, 0)
