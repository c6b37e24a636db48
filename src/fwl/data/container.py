"""The bytes of a file that fwl saves: a prefix, a JSON header and arrays. docs/fitted-projections.md is the contract.

Nothing is compressed and no array is read twice, so a file cannot ask for more memory than its own size suggests.
"""

from __future__ import annotations

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fwl.checks import described
from fwl.data.read.file import PathLike
from fwl.data.read.streams import format_by_name
from fwl.data.write.atomic import atomic_file, check_writable
from fwl.errors import FwlError

T = TypeVar("T")

VERSION = 1
# As in PNG, a transfer that changes line ends or drops the eighth bit spoils the signature.
_SIGNATURE = b"\x89FWL\r\n\x1a\n"
# The signature, the version, the checksum, and the bytes of the header and of the arrays.
_PREFIX = struct.Struct("<8sIIQQ")
_VALUE_BYTES = 8


class Damaged(FwlError):
    """Content that the format does not allow. The message says what, and the reader adds the file's name."""


def path_of(path: PathLike) -> str:
    """A user's path as text."""
    if not isinstance(path, str | os.PathLike) or os.fspath(path) == "-":
        raise FwlError(f"path must be the name of a file, not {described(path)}.")
    return os.fspath(path)


def check_savable(path: PathLike, force: bool) -> None:
    """Refuse a path that `ContainerWriter.write` cannot or must not write."""
    name = path_of(path)
    if format_by_name(Path(name)):  # it would replace data, or be taken for some
        raise FwlError(f"'{name}' is a name for rows, and a saved projection has none. Use a name such as fit.fwl.")
    check_writable(name, force)


class ContainerWriter:
    """Gathers the arrays that a header refers to."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._count = 0

    def put(self, values: np.ndarray, kind: str = "<f8") -> list[int]:
        """Take in an array, and give what stands for it in the header: its first value's position, and its length."""
        self._arrays.append(np.ascontiguousarray(values, kind))
        self._count += len(values)
        return [self._count - len(values), len(values)]

    def write(self, header: dict[str, Any], path: PathLike, force: bool) -> None:
        """Write the file, whole or not at all."""
        check_savable(path, force)
        text = json.dumps(header, allow_nan=False, separators=(",", ":")).encode("ascii")
        text += b" " * (-len(text) % _VALUE_BYTES)
        pieces = [memoryview(text), *(array.data for array in self._arrays)]
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        with atomic_file(path_of(path), force) as stream:
            stream.write(_PREFIX.pack(_SIGNATURE, VERSION, checksum, len(text), _VALUE_BYTES * self._count))
            stream.writelines(pieces)


class Entry:
    """A value in a header, which is handed out only in the type that is expected of it."""

    def __init__(self, value: Any, name: str, arrays: _Arrays) -> None:
        self._value, self._name, self._arrays = value, name, arrays

    def wrong(self, problem: str) -> Damaged:
        """The refusal of this value."""
        return Damaged(f"its entry '{self._name}' {problem}")

    def of(self, kind: type[T]) -> T:
        """The value, which must be of exactly this type."""
        if type(self._value) is not kind:
            raise self.wrong("has the wrong type")
        return self._value

    @property
    def is_null(self) -> bool:
        """Whether it is JSON's null."""
        return self._value is None

    def __getitem__(self, name: str) -> Entry:
        if name not in self.of(dict):
            raise self.wrong(f"lacks '{name}'")
        return Entry(self._value[name], name, self._arrays)

    def items(self, count: int | None = None, *, most: int | None = None) -> list[Entry]:
        """The entries of a list that has `count` of them, or no more than `most`."""
        size = len(self.of(list))
        if count not in (None, size) or (most is not None and size > most):
            raise self.wrong(f"has {size:,} items")
        return [Entry(value, self._name, self._arrays) for value in self._value]

    def texts(self) -> list[str]:
        """A list of texts."""
        if not set(map(type, self.of(list))) <= {str}:
            raise self.wrong("has the wrong type")
        return self._value

    def choice(self, choices: Any) -> str:
        """Text that is among some choices."""
        if self.of(str) not in choices:
            raise self.wrong(f"is {self._value[:40]!r}, which means nothing here")
        return self._value

    def below(self, stop: int) -> int:
        """A whole number from 0 up to `stop`, such as a position in a list."""
        if not 0 <= self.of(int) < stop:
            raise self.wrong("is out of range")
        return self._value

    def array(self, length: int | None, kind: str = "<f8") -> np.ndarray:
        """The array that it stands for, which must have this length or, for None, any but 0."""
        arrays = self._arrays
        first, count = (entry.below(arrays.size + 1) for entry in self.items(2))
        arrays.left -= count
        if first + count > arrays.size or arrays.left < 0 or not count or length not in (None, count):
            raise self.wrong("has the wrong length")
        values = np.frombuffer(arrays.content, kind, count, _VALUE_BYTES * first)
        return values.astype(values.dtype.newbyteorder("="), copy=False)


class _Arrays:
    """The bytes after the header."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.size = self.left = len(content) // _VALUE_BYTES  # the values in all, and those not yet handed out


def read_container(path: str) -> Entry:
    """A file's header, once its signature, version, length and checksum are right."""
    target = os.path.expanduser(path)
    if not os.path.isfile(target):
        raise FwlError(f"Cannot load '{path}': {'it is not a file' if os.path.exists(target) else 'no such file'}.")
    try:
        with open(target, "rb") as stream:
            checksum, header_bytes, array_bytes = _read_prefix(stream.read(_PREFIX.size), path)
            size, expected = os.fstat(stream.fileno()).st_size, _PREFIX.size + header_bytes + array_bytes
            if size != expected:
                raise Damaged(f"it has {size:,} bytes where it should have {expected:,}")
            text, content = stream.read(header_bytes), stream.read(array_bytes)
    except OSError as error:
        raise FwlError(f"Cannot load '{path}': {error.strerror or error}.") from error
    if zlib.crc32(content, zlib.crc32(text)) != checksum:
        raise Damaged("its content does not match its checksum")
    try:
        return Entry(json.loads(text.decode("ascii")), "header", _Arrays(content))
    except (ValueError, RecursionError):
        raise Damaged("its header is not JSON") from None


def _read_prefix(prefix: bytes, path: str) -> tuple[int, int, int]:
    """The checksum, and the bytes of the header and of the arrays."""
    if not prefix:
        raise Damaged("it is empty")
    if b"FWL" not in prefix[: len(_SIGNATURE)] and not _SIGNATURE.startswith(prefix):
        raise FwlError(f"'{path}' was not saved by fwl. Only what FittedProjection.save or --save wrote can be loaded.")
    if len(prefix) < _PREFIX.size:
        raise Damaged(f"it ends after {len(prefix)} bytes")
    signature, version, checksum, header_bytes, array_bytes = _PREFIX.unpack(prefix)
    if signature != _SIGNATURE or not version:
        raise Damaged("its first bytes have been changed, as by a transfer in text mode")
    if version > VERSION:
        raise FwlError(
            f"'{path}' is in version {version} of the format, and this release of fwl reads up to version {VERSION}. "
            "Upgrade fwl."
        )
    return checksum, header_bytes, array_bytes
