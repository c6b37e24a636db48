"""Small questions about the syntax trees of a formula's code."""

from __future__ import annotations

import ast

from fwl.formula.vocabulary import MODULES


def call_of(function: str, *arguments: ast.expr) -> ast.Call:
    """The tree of a call of a named function."""
    return ast.Call(ast.Name(function), list(arguments), [])


def function_name(call: ast.Call) -> str:
    """The name of the function or method that is called, without its owner; "" if it has none."""
    return call.func.id if isinstance(call.func, ast.Name) else attribute_name(call.func)


def attribute_name(node: ast.AST) -> str:
    """The `b` of `a.b`; "" for any other node."""
    return node.attr if isinstance(node, ast.Attribute) else ""


def is_name(node: ast.AST, name: str) -> bool:
    """Whether a node is this bare name."""
    return isinstance(node, ast.Name) and node.id == name


def is_module(node: ast.AST) -> bool:
    """Whether a node is a module or something in one, as `np` and `np.linalg.norm` are."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id in MODULES


def keyword_value(call: ast.Call, name: str, default: object = None) -> object:
    """The value of a keyword argument; its node, if it is not a literal."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value.value if isinstance(keyword.value, ast.Constant) else keyword.value
    return default
