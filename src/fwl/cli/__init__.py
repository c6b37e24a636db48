"""The command line: a file per command, each a thin call to the library.

A command's module has a function `command`, whose docstring is its help. It imports the library inside that function,
which keeps `fwl --help` quick.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from fwl.cli.failures import plain_failures
from fwl.cli.groups import with_groups

_COMMANDS = [
    "regress",
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `fwl` and exit."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # plain help starts faster and leaves the brackets of formulas alone
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_overview)
    for name in _COMMANDS:
        module = import_module(f"fwl.cli.{name.replace('-', '_')}")
        app.command(name, no_args_is_help=True)(with_groups(module.command))
    with plain_failures():
        app(arguments, prog_name="fwl", windows_expand_args=False)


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
