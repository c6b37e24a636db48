"""From a path to bytes: formats, compression, pipes, and failures put in plain words."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from fwl.errors import FwlError

if TYPE_CHECKING:
    import pyarrow as pa

STANDARD = Path("-")

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz", ".zip": "zip"}
_EXTENSIONS = {
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "stata": (".dta",),
}
_SIGNATURES = {
    "parquet": (b"PAR1",),
    "arrow": (b"ARROW1", b"\xff\xff\xff\xff"),
    "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "stata": (b"<stata_dta>",),
}


def label(path: Path) -> str:
    """How a message names a file."""
    if path == STANDARD:
        return "standard input"
    return f"'{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}'"


def compression_of(path: Path) -> str | None:
    """The compression that a name announces."""
    return _COMPRESSIONS.get(path.suffix.lower())


def extension_of(path: Path) -> str:
    """The extension under any compression, in lower case."""
    return (Path(path.stem) if compression_of(path) else path).suffix.lower()


def format_by_name(path: Path) -> str | None:
    """The format that a name announces."""
    return next((name for name, extensions in _EXTENSIONS.items() if extension_of(path) in extensions), None)


def format_of(path: Path) -> str:
    """The format by name or, for pipes and unknown extensions, by the first bytes."""
    if named := format_by_name(path):
        return named
    with reading(path), open_stream(path) as stream:
        start = stream.read(16)
    return next((name for name, signatures in _SIGNATURES.items() if start.startswith(signatures)), "csv")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a file that a library cannot read. Each library has its own errors for damage, so all are caught."""
    try:
        yield
    except (FwlError, Warning):
        raise
    except MemoryError as error:
        raise FwlError(
            f"Cannot read {label(path)}: it asks for more memory than there is. It is damaged, or too large to load; "
            "Parquet can be streamed."
        ) from error
    except ImportError as error:
        raise FwlError(f"Reading {label(path)} needs {error.name}: pip install 'fwl[excel]'.") from error
    except PermissionError as error:
        raise FwlError(f"Cannot read {label(path)}: permission denied.") from error
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # a Rust library's failure
            raise
        detail = " ".join(str(error).split())[:200].rstrip(".")
        raise FwlError(
            f"Cannot read {label(path)}: it is cut short, damaged or of another format ({detail}). "
            "Save or copy it again."
        ) from error


def open_stream(path: Path) -> pa.NativeFile:
    """The decompressed bytes of a file, from the start however often it is called."""
    import pyarrow as pa

    compression = compression_of(path)
    if path == STANDARD:
        if sys.stdin is None or sys.stdin.isatty():
            raise FwlError("'-' reads standard input, but nothing is piped in. Give the path of a file.")
        return _piped(_drain(sys.stdin.buffer))
    if not path.is_file():
        return _piped(_drain_pipe(path, path.stat().st_ino))
    if compression == "xz":
        import lzma

        return pa.BufferReader(in_arrow_memory(lzma.decompress(path.read_bytes())))
    if compression == "zip":
        return pa.BufferReader(in_arrow_memory(_only_member(path)))
    return pa.input_stream(path, compression=compression)


def open_seekable(path: Path) -> pa.NativeFile:
    """Like `open_stream`, for formats that keep their index at the end."""
    import pyarrow as pa

    stream = open_stream(path)
    if stream.seekable():
        return stream
    with stream:
        return pa.BufferReader(in_arrow_memory(stream.read()))


def in_arrow_memory(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns: its threads abort the process if they release a Python object during shutdown."""
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    sink.write(data)
    return sink.getvalue()


def _piped(data: pa.Buffer) -> pa.NativeFile:
    """A pipe has no name to announce its compression."""
    import pyarrow as pa

    return pa.input_stream(data, compression="gzip" if bytes(data[:2]) == b"\x1f\x8b" else None)


@lru_cache(maxsize=1)
def _drain(stream: BinaryIO) -> pa.Buffer:
    return in_arrow_memory(stream.read())


@lru_cache(maxsize=4)
def _drain_pipe(path: Path, _inode: int) -> pa.Buffer:
    return in_arrow_memory(path.read_bytes())


def _only_member(path: Path) -> bytes:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]
        if len(names) != 1:
            raise FwlError(f"{label(path)} holds {len(names)} files. Unpack it and name the one to read.")
        return archive.read(names[0])
