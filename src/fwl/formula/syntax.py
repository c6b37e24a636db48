"""The quotes, brackets and names in formula text."""

from __future__ import annotations

import re

from fwl.errors import FwlError

_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

# In an outline, one variable: {code}, or a name with any calls, subscripts and methods that follow it.
VARIABLE = r"\{_*\}|(?:`_*`|(?<![\w.%])[^\W\d][\w.]*)(?:\(_*\)|\[_*\]|\.\w+)*"


def bare_name(text: str) -> str | None:
    """The column that the text names, with or without back quotes; None if it is more than a name."""
    match = _NAME.fullmatch(text)
    return (match[1] or match[2]) if match else None


def outline(text: str) -> str:
    """`text` with all that is quoted or bracketed blanked out, so that only its own operators show.

    Positions are kept: `f(a + b) + c` becomes `f(_____) + c`.
    """
    shown: list[str] = []
    expected: list[str] = []  # the closers of all that is open, innermost last
    for character in text:
        depth = len(expected)
        if expected and character == expected[-1]:
            expected.pop()
        elif expected and expected[-1] in "`'\"":
            pass  # inside quotes, a bracket is just a character
        elif character in "`'\"([{":
            expected.append(_CLOSERS.get(character, character))
        elif character in ")]}":
            raise FwlError(f"Cannot read '{text}': the {character} closes nothing.")
        shown.append("_" if depth and expected else character)
    if expected:
        raise FwlError(f"Cannot read '{text}': a closing {expected[-1]} is missing.")
    return "".join(shown)


def is_in_brackets(text: str) -> bool:
    """Whether one pair of round brackets encloses all of `text`."""
    return re.fullmatch(r"\(_*\)", outline(text)) is not None


def split_outside(text: str, separators: str) -> list[str]:
    """Split at any of the separators that is not quoted or bracketed."""
    cuts = [i for i, character in enumerate(outline(text)) if character in separators]
    return [text[start + 1 : stop].strip() for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
