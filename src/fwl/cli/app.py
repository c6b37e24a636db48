"""The click application."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module

import click

from fwl.cli.failures import INTERRUPTED
from fwl.cli.parameters import DescribedArgument, call, click_parameters
from fwl.cli.startup import defer_unused_imports, preload_distributions, start_reading
from fwl.errors import FwlError

_OVERVIEW = """Regression by partialling out: one coefficient, net of many controls and millions of fixed effects.

\b
Example:
  fwl regress panel.csv "ret ~ score | sector + date" --cluster date
"""


class _Command(click.Command):
    """Describes its arguments, and refuses an option that is given twice, of which only the last would count."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Only the parser still knows how often each option was given.
        _values, _left_over, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise FwlError(f'{option.opts[-1]} was given {count} times. Give it once; terms are joined as "a + b".')
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Arguments"):
            formatter.write_dl([one.help_row for one in self.params if isinstance(one, DescribedArgument)])
        super().format_options(ctx, formatter)


class _Commands(click.Group):
    """Lists the commands in the order given, and gives Ctrl-C its usual exit status."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)  # click would report a failure

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _LazyCommands(Mapping[str, click.Command]):
    """Commands by name. Each is built when it is asked for, as building all takes longer than a small fit."""

    def __init__(self, names: Iterable[str], *, owns_process: bool) -> None:
        self._names, self._owns_process = list(names), owns_process

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._names:
            raise KeyError(name)
        return _command(name, owns_process=self._owns_process)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def application(commands: Iterable[str], *, owns_process: bool) -> click.Group:
    """`fwl` with these commands, each from the module of its name. `owns_process` if nothing else runs in it."""
    app = _Commands(
        commands=_LazyCommands(commands, owns_process=owns_process),  # type: ignore[arg-type]  # click only reads it
        help=_OVERVIEW,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    return click.version_option(package_name="fwl", message="fwl %(version)s")(app)


def _command(name: str, *, owns_process: bool) -> click.Command:
    function = import_module(f"fwl.cli.commands.{name.replace('-', '_')}").command

    def run(**values: object) -> None:
        if owns_process:
            defer_unused_imports()  # only now, as the help needs no numpy
            start_reading(values)
            preload_distributions()
        call(function, values)

    return _Command(
        name,
        params=click_parameters(function),
        callback=run,
        help=function.__doc__,
        short_help=(function.__doc__ or "").partition("\n")[0],  # click would cut it short
        no_args_is_help=True,
    )
