"""The Python in a formula, from text to a syntax tree and back."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from fwl.errors import FwlError
from fwl.formula.lag_call import mentions_lags, with_runs_listed

# Python's own tools walk code by recursion, and a sum of n columns is n deep.
_MOST_DEPTH = 250
# Room in the tree for I() round the operations, and for a call inside them.
_SPARE_DEPTH = 4
# A name in back quotes, which is group 1, or a string, inside which back quotes mean nothing.
_QUOTED = re.compile(r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


def tree_of(text: str) -> ast.expr:
    """The syntax tree of code, in which a name in back quotes is a call of Q()."""
    with reading(text):
        return _parse(_QUOTED.sub(_as_call, text))


def as_typed(tree: ast.expr) -> str:
    """The code of a tree, with names in back quotes again."""
    return re.sub(r"(?<![\w.])Q\('([^'`\\]*)'\)", r"`\1`", ast.unparse(tree))


def as_spaced_in(name: str, known: Collection[str]) -> str:
    """The known name that differs from `name` only in spaces, as `I(x ** 2)` does from `I(x**2)`; or else `name`."""
    if name in known:
        return name
    return next((one for one in known if one.replace(" ", "") == name.replace(" ", "")), name)


def respaced(text: str) -> str:
    """Code with Python's usual spaces and quotes, as formulaic names it."""
    names: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else names.setdefault(match[0], f"_quoted_{len(names)}_")

    with reading(text):
        code = ast.unparse(_parse(_QUOTED.sub(hide, text)))
    for quoted, stand_in in names.items():
        code = code.replace(stand_in, quoted)
    return code


def outside_quotes(text: str, change: Callable[[str], str]) -> str:
    """Code with each stretch changed that is neither a string nor a name in back quotes."""
    changed, done = "", 0
    for quoted in _QUOTED.finditer(text):
        changed += change(text[done : quoted.start()]) + quoted[0]
        done = quoted.end()
    return changed + change(text[done:])


def _as_call(quoted: re.Match[str]) -> str:
    """A name in back quotes as Python can read it. A string stays as it is."""
    return quoted[0] if quoted[1] is None else f"Q({quoted[1]!r})"


@contextmanager
def reading(text: str) -> Iterator[None]:
    """Turn what Python's parser raises into a refusal."""
    try:
        yield
    except FwlError:
        raise
    except (SyntaxError, ValueError) as error:
        raise FwlError(f"Cannot read '{text}': {getattr(error, 'msg', error)}.") from None
    except (RecursionError, MemoryError):
        raise FwlError(
            f"Cannot read '{text[:60]}...': it is too long. The limit is {_MOST_DEPTH} operations in a row, and fewer "
            "inside one another. Compute the column beforehand."
        ) from None


def _parse(code: str) -> ast.expr:
    if mentions_lags(code):
        code = outside_quotes(code, with_runs_listed)
    tree = ast.parse(code.strip(), mode="eval").body
    nodes: list[ast.AST] = [tree]  # all those at one depth
    for _ in range(_MOST_DEPTH + _SPARE_DEPTH):
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
        if not nodes:
            return tree
    raise RecursionError
