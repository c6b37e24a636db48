"""Options that several commands share, declared once as the fields of a dataclass."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter in its place, and hand the command the dataclass."""
    own = _parameters(command)
    groups = [parameter for parameter in own if is_dataclass(parameter.annotation)]
    fields = {group.name: _parameters(group.annotation) for group in groups}

    def run(**values: Any) -> None:
        for group in groups:
            members = {field.name: values.pop(field.name) for field in fields[group.name]}
            values[group.name] = group.annotation(**members)
        command(**values)

    flat = [field for parameter in own for field in fields.get(parameter.name, [parameter])]
    run.__doc__ = command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    run.__dict__["__signature__"] = inspect.Signature([field.replace(kind=field.KEYWORD_ONLY) for field in flat])
    return run


def _parameters(target: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(target, eval_str=True).parameters.values())
