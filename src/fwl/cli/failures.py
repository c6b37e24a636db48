"""Notices as one line each on standard error, and any failure as one message with a non-zero exit."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from fwl import progress
from fwl.errors import FwlError, FwlWarning

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C


def notice(message: str) -> None:
    """Tell the user something that is not a result."""
    from fwl.present.formats import escape

    print("\n".join(map(escape, message.split("\n"))), file=sys.stderr)


@contextmanager
def plain_failures() -> Iterator[None]:
    """Run a command. With `FWL_TRACEBACK=1` in the environment, failures keep their traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell is no reason to fail
    seen = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            notice("Warning: " + " ".join(str(message).split()))

    with warnings.catch_warnings(), progress.everywhere():
        warnings.simplefilter("always", FwlWarning)
        warnings.showwarning = show
        try:
            try:
                yield
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(1)
        except Exception as error:
            if os.environ.get("FWL_TRACEBACK"):
                raise
            _fail(error)


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, FwlError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "There is not enough memory. Free some, or save the data as Parquet, which is read in partitions."
    elif isinstance(error, OSError):
        message = f"{error.strerror or error}{f': {error.filename!r}' if error.filename else ''}."
        _discard_output()
    else:
        message = f"A fault in fwl ({type(error).__name__}: {error}). Set FWL_TRACEBACK=1 to see where."
    notice(f"Error: {message}")
    sys.exit(1)


def _discard_output() -> None:
    """Python flushes standard output again as it exits, and would report the same failure with a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def notice_of_dropped(rows: dict[str, int], heading: str) -> None:
    """Tell of rows that were not used, for a command that prints no summary."""
    if rows:
        notice(f"{heading}: {', '.join(f'{count:,} {reason}' for reason, count in rows.items())}.")
