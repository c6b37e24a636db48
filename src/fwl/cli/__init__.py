"""The command line: a file per command, each a thin call to the library.

A command's module has a function `command`, whose docstring is its help. It imports the library inside that function,
which keeps `fwl --help` quick.
"""

from __future__ import annotations

import atexit
import gc
from collections.abc import Sequence

from fwl.cli.failures import plain_failures

_COMMANDS = [
    "regress",
    "explain",
    "compare",
    "report",
    "residualize",
    "screen",
    "fama-macbeth",
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `fwl` and exit."""
    if arguments is None:
        # The process is ours. Searching the imported libraries for garbage, again and again and once more at exit,
        # would take a third of a small command's time.
        gc.set_threshold(700, 100, 100)
        atexit.register(gc.freeze)
    with plain_failures():
        from fwl.cli.app import application  # imported here so that an early Ctrl-C is quiet too

        application(_COMMANDS)(arguments, prog_name="fwl", windows_expand_args=False)
