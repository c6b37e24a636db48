"""The command line: a file per command, each a thin call to the library.

A command's module has a function `command`, whose docstring is its help. It imports the library inside that function,
which keeps `fwl --help` quick.
"""

from __future__ import annotations

from collections.abc import Sequence

from fwl.cli import startup
from fwl.cli.failures import plain_failures

_COMMANDS = [
    "regress",
    "explain",
    "binscatter",
    "weights",
    "influence",
    "compare",
    "report",
    "variance-components",
    "poisson",
    "logit",
    "probit",
    "did",
    "double-ml",
    "double-selection",
    "experiment",
    "residualize",
    "screen",
    "fama-macbeth",
    "factor-model",
    "betas",
]


def program() -> None:
    """The `fwl` program, after which nothing runs in its process."""
    try:
        main()
    except SystemExit as ending:
        startup.leave_at_once(ending.code)
        raise


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `fwl` and exit."""
    owns_process = arguments is None
    if owns_process:
        startup.collect_less_garbage()
        startup.let_idle_blas_sleep()
    with plain_failures():
        from fwl.cli.app import application  # imported here so that an early Ctrl-C is quiet too

        app = application(_COMMANDS, owns_process=owns_process)
        app(arguments, prog_name="fwl", windows_expand_args=False)
