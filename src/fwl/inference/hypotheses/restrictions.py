"""Linear restrictions written as text."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fwl.columns.level_terms import LevelTerm
from fwl.errors import FwlError
from fwl.inference.hypotheses.level_ranges import name_level_ranges, with_aggregates_spelt

_ADVICE = "Write linear restrictions on the reported terms, as in 'x = 0, z = 2*w'."
# What may be meant as a term: a name with any call and subscript, or a level of i() such as rel::-2.
_ANY_NAME = r"[^\W\d][\w.]*(?:::[^\s,;=]*|(?:\([^=]*?\))?(?:\[.*?\])?)"


class Restrictions(NamedTuple):
    """That `matrix @ coefficients = values`, and the same in words."""

    matrix: np.ndarray
    values: np.ndarray
    null: str


def read_restrictions(
    restrictions: str | Sequence[str],
    groups: Mapping[str, Sequence[str]],
    level_terms: Sequence[LevelTerm],
    *,
    identified: Collection[str],
    position: Callable[[str], int],
    size: int,
) -> Restrictions:
    """`parse_restrictions` for a user's text, which may also name i() terms, ranges of levels and their means."""
    null = text = restrictions_text(restrictions)
    if level_terms:
        text = with_aggregates_spelt(text, level_terms, taken=groups)
        text, ranges = name_level_ranges(text, level_terms, identified=identified, taken=groups)
        groups = {**groups, **ranges}
    matrix, values = parse_restrictions(text, groups, position, size)
    if not re.search("(?<![<>])=", text):
        null = f"{null} {'are all' if len(matrix) > 1 else 'is'} zero"
    return Restrictions(matrix, values, null)


def restrictions_text(restrictions: str | Sequence[str]) -> str:
    """One or several restrictions as one text."""
    if not isinstance(restrictions, Sequence) or not all(isinstance(one, str) for one in restrictions):
        raise FwlError(f"Cannot read {restrictions!r}. {_ADVICE}")
    return restrictions if isinstance(restrictions, str) else ", ".join(restrictions)


def parse_restrictions(
    text: str | Sequence[str], groups: Mapping[str, Sequence[str]], position: Callable[[str], int], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """`matrix` and `values` such that the text says `matrix @ coefficients = values`.

    `groups` maps each name that may appear to the coefficients it stands for: `C(g) = 0` restricts them all.
    """
    text = restrictions_text(text)
    names: list[str] = []

    def hide(match: re.Match[str]) -> str:
        names.append(match[0] if match[0] in groups else match[0].strip("`"))
        return f"_{len(names) - 1}"

    known = "".join(f"{re.escape(name)}|" for name in sorted(groups, key=len, reverse=True) if not name[0].isdigit())
    hidden = re.sub(rf"`[^`]+`|(?<![\w.])(?:{known}{_ANY_NAME})(?![\w.]|::)", hide, text)

    def unit_rows(positions: list[int]) -> np.ndarray:
        return (np.array(positions)[:, None] == np.arange(size + 1)).astype(float)

    def linear(node: ast.expr) -> np.ndarray:
        """Rows of weights on the coefficients, then a constant."""
        match node:
            case ast.Name(id=name):
                label = names[int(name[1:])]
                return unit_rows([position(term) for term in groups.get(label, [label])])
            case ast.Constant(value=int() | float() as value):
                return unit_rows([size]) * value
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                return linear(node.operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.Add() | ast.Sub() as sign):
                return linear(node.left) + linear(node.right) * (-1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(op=ast.Mult() | ast.Div() as operator):
                left, right = linear(node.left), linear(node.right)
                if not right[:, :-1].any() and (isinstance(operator, ast.Mult) or right.any()):
                    return left * right[0, -1] if isinstance(operator, ast.Mult) else left / right[0, -1]
                if not left[:, :-1].any() and isinstance(operator, ast.Mult):
                    return right * left[0, -1]
        raise ValueError

    rows: list[np.ndarray] = []
    try:
        for restriction in re.split(r"[,;]", hidden):
            sides = [linear(ast.parse(side.strip(), mode="eval").body) for side in re.split("==?", restriction)]
            rows += [left - right for left, right in pairwise(sides)] or sides
    except FwlError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise FwlError(f"Cannot read '{text}'. {_ADVICE}") from None
    stacked = np.concatenate(rows)
    if not stacked[:, :-1].any(axis=1).all() or not np.isfinite(stacked).all():
        raise FwlError(f"A restriction in '{text}' says nothing about any term. {_ADVICE}")
    return stacked[:, :-1], -stacked[:, -1]
