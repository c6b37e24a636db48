"""The typer application."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fwl.cli.groups import with_groups
from fwl.errors import FwlError


class _Command(TyperCommand):
    """Refuses an option that is given twice, of which only the last would count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Only typer's parser, which it does not document, still knows how often each option was given.
        _values, _left_over, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise FwlError(f'{option.opts[-1]} was given {count} times. Give it once; terms are joined as "a + b".')
        return super().parse_args(ctx, args)


def application(commands: Iterable[str]) -> typer.Typer:
    """`fwl` with these commands, each from the module of its name."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # plain help starts faster and leaves the brackets of formulas alone
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_overview)
    for name in commands:
        module = import_module(f"fwl.cli.commands.{name.replace('-', '_')}")
        app.command(name, cls=_Command, no_args_is_help=True)(with_groups(module.command))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fwl {version('fwl')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Regression by partialling out: one coefficient, net of many controls and millions of fixed effects.

    \b
    Example:
      fwl regress panel.csv "ret ~ score | sector + date" --cluster date
    """
