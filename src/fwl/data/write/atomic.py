"""Output that appears whole or not at all."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fwl.data.read.file import PathLike
from fwl.errors import FwlError


def check_writable(path: PathLike, force: bool = False) -> None:
    """Refuse now what writing to `path` would refuse later. `"-"`, standard output, always passes."""
    if os.fspath(path) == "-":
        return
    target = _target(path)
    with _writing(path):  # the name may be too long, or a folder on its way closed
        target.exists()
    if target.is_dir() or (target.exists() and not target.is_file()):
        raise FwlError(f"Cannot write '{path}': it is a folder or a device. Give the name of a file.")
    if target.exists() and not force:
        raise FwlError(f"'{path}' already exists. Choose another name, or replace it with force=True or --force.")
    if not target.parent.is_dir():
        raise FwlError(f"Cannot write '{path}': there is no folder '{Path(path).parent}'. Create it first.")
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise FwlError(f"Cannot write '{path}': permission denied.")


@contextmanager
def _cleaning_up_if_terminated() -> Iterator[None]:
    """Let a signal that would end the process unwind the block first, so that its scratch files are removed."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    # Only the main thread may handle signals, and a handler that the program has set is left alone.
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in endings if in_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def atomic_file(path: PathLike, force: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes become `path` if the block ends without an error.

    On Linux the file has no name until it is complete, so even a kill leaves nothing. Elsewhere it has a hidden one.
    """
    with _cleaning_up_if_terminated(), _replacing(path, force) as stream:
        yield stream


@contextmanager
def _replacing(path: PathLike, force: bool) -> Iterator[BinaryIO]:
    check_writable(path, force)
    target = _target(path)
    hidden = target.with_name(f".fwl-{os.urandom(6).hex()}.part")
    try:
        with _writing(path):
            unnamed = _open_unnamed(target.parent)
            with open(hidden, "xb") if unnamed is None else open(unnamed, "wb") as stream:
                if target.exists():
                    os.chmod(hidden if unnamed is None else unnamed, target.stat().st_mode & 0o777)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if unnamed is not None:
                    # Passing a descriptor makes Python call linkat, which alone follows the link in /proc.
                    os.link(f"/proc/self/fd/{unnamed}", hidden, src_dir_fd=unnamed)
            check_writable(path, force)  # another program may have made the file meanwhile
            os.replace(hidden, target)
    finally:
        hidden.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: PathLike, force: bool = False) -> Iterator[Path]:
    """A scratch path of the same name, whose file becomes `path` if the block ends without an error."""
    import shutil
    import tempfile

    with atomic_file(path, force) as stream, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, Path(path).name)
        yield scratch
        with scratch.open("rb") as written:
            shutil.copyfileobj(written, stream)


def _target(path: PathLike) -> Path:
    """Writing through a symbolic link replaces the file behind it, not the link."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # not every file system has unnamed files
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FwlError(f"Cannot write '{path}': {error.strerror or error}. Nothing was changed.") from error
