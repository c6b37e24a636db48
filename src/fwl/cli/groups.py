"""Options that several commands share, declared once as the fields of a dataclass."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter in its place, and hand the command the dataclass."""
    own = _parameters(command)
    fields = {p.name: _parameters(p.annotation) for p in own if is_dataclass(p.annotation)}

    def run(**values: Any) -> None:
        for parameter in own:
            if parameter.name in fields:
                group = parameter.annotation(**{f.name: values.pop(f.name) for f in fields[parameter.name]})
                values[parameter.name] = group
        command(**values)

    flat = [field for parameter in own for field in fields.get(parameter.name, [parameter])]
    run.__doc__ = command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    run.__dict__["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    return run


def _parameters(target: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(target, eval_str=True).parameters.values())
