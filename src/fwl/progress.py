"""Progress of long work, on standard error.

Nothing is drawn until the work has run for `DELAY` seconds, and only on a terminal or in a notebook.
`FWL_PROGRESS=0` in the environment turns it off, and `FWL_PROGRESS=1` draws it wherever standard error goes.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0
# Passes with less than this many seconds between them are one piece of work.
_PAUSE = 1.0

# Says that so much more of the total is done. Any thread may call it.
Advance = Callable[[float], None]


class _State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.everywhere = False
        self.busy = False
        self.began = self.ended = -float("inf")


_state = _State()
_stage: ContextVar[str] = ContextVar("stage", default="")


@contextmanager
def everywhere() -> Iterator[None]:
    """Show long work on data in memory too, as the command line does."""
    before, _state.everywhere = _state.everywhere, True
    try:
        yield
    finally:
        _state.everywhere = before


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Put a name before those of the passes inside, such as that of an iteration's step."""
    token = _stage.set(f"{name}: ")
    try:
        yield
    finally:
        _stage.reset(token)


@contextmanager
def track(description: str, total: float | None, *, streamed: bool = False) -> Iterator[Advance]:
    """Report one pass. While another is being reported, as in a nested call, this one stays silent."""
    with _state.lock:
        wanted = (streamed or _state.everywhere) and not _state.busy and _watched()
        if wanted:
            _state.busy = True
            if time.monotonic() - _state.ended > _PAUSE:
                _state.began = time.monotonic()
    if not wanted:
        yield lambda amount: None
        return
    bar = _Bar(_stage.get() + description, total, _state.began + DELAY)
    try:
        yield bar.advance
    finally:
        _state.ended, _state.busy = time.monotonic(), False
        bar.close()


def _watched() -> bool:
    setting = os.environ.get("FWL_PROGRESS")
    if setting in ("0", "1"):
        return setting == "1"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    def __init__(self, description: str, total: float | None, due: float) -> None:
        self._description, self._total, self._due = description, total, due
        self._done = 0.0
        self._lock = threading.Lock()
        self._display: Any = None

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            if self._display is None and time.monotonic() >= self._due:
                self._open()
            if self._display is not None:
                self._display.update(self._display.task_ids[0], completed=self._done)

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, force_terminal=os.environ.get("FWL_PROGRESS") == "1" or None),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._display.add_task(self._description, total=self._total, completed=self._done)
        self._display.start()

    def close(self) -> None:
        with self._lock:
            self._due = float("inf")
            if self._display is not None:
                self._display.stop()
