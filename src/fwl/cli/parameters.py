"""From a command's signature to click's arguments and options.

A parameter is annotated as `Annotated[type, Option(...)]` or `Annotated[type, Argument(...)]`. One whose type is a
dataclass is a group that several commands share, and stands for its fields. typer does much the same, but loading it
takes a sixth of a small command's time.
"""

from __future__ import annotations

import inspect
from dataclasses import is_dataclass
from enum import StrEnum
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import click

_SUFFIXES = {"tex": "latex", "md": "markdown"}


class Option:
    """How an option is typed and described. The parameter gives its type and default; a list may be repeated."""

    def __init__(self, *names: str, help: str, metavar: str | None = None, show_default: bool = True) -> None:
        self.names = names
        self.help = help
        self.metavar = metavar
        self.show_default = show_default


class Argument:
    """How a positional argument is named and described. A list takes all that are left."""

    def __init__(self, *, metavar: str, help: str) -> None:
        self.metavar = metavar
        self.help = help


class DescribedArgument(click.Argument):
    """An argument that keeps its line of help."""

    def __init__(self, name: str, about: Argument, *, required: bool, repeated: bool) -> None:
        metavar = about.metavar if required else f"[{about.metavar}]"
        super().__init__([name], required=required, metavar=metavar, nargs=-1 if repeated else 1)
        self.help_row = (about.metavar, about.help)

    def get_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [piece + "..." * (self.nargs < 0) for piece in super().get_usage_pieces(ctx)]


class _Words(click.Choice):
    """One of some words, or the suffix of a file that stands for one."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        meant = _SUFFIXES.get(str(value).lower())
        return super().convert(meant if meant in self.choices else value, param, ctx)


def click_parameters(function: Any) -> list[click.Parameter]:
    """The arguments and options of a command, with each group's fields in its place."""
    found: list[click.Parameter] = []
    for parameter in _signature(function):
        if is_dataclass(parameter.annotation):
            found += click_parameters(parameter.annotation)
        else:
            found.append(_click_parameter(parameter))
    return found


def call(function: Any, values: dict[str, Any]) -> Any:
    """Call a command or a group's class with the values that click parsed, each group's in its dataclass."""
    arguments = {}
    for parameter in _signature(function):
        if is_dataclass(parameter.annotation):
            arguments[parameter.name] = call(parameter.annotation, values)
        elif isinstance(value := values[parameter.name], tuple):  # of an option that may be repeated
            arguments[parameter.name] = list(value) or None
        else:
            arguments[parameter.name] = value
    return function(**arguments)


def _signature(function: Any) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)  # a group may inherit fields from another module
    return [one.replace(annotation=hints[name]) for name, one in inspect.signature(function).parameters.items()]


def _click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, about = get_args(parameter.annotation)
    required = parameter.default is parameter.empty
    if isinstance(about, Argument):
        return DescribedArgument(parameter.name, about, required=required, repeated=get_origin(kind) is list)
    if isinstance(kind, UnionType):
        kind, _none = get_args(kind)
    # click takes even a default of None to satisfy a required option.
    settings: dict[str, Any] = {"required": True} if required else {"default": parameter.default}
    if kind is bool:
        settings["is_flag"] = True
    elif get_origin(kind) is list:
        settings["multiple"] = True
    elif issubclass(kind, StrEnum):
        settings["type"] = _Words([member.value for member in kind], case_sensitive=False)
        settings["default"] = parameter.default.value
        settings["callback"] = lambda _context, _option, value: kind(value)
    else:
        settings["type"] = kind
    names = [*about.names, parameter.name]
    return click.Option(names, metavar=about.metavar, help=about.help, show_default=about.show_default, **settings)
