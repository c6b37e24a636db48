"""How kernels are compiled."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Kernels allocate nothing, so reference counting (_nrt) would only slow their loops and their compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk if any folder is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels in the same file call: the cache does not notice changes in other files."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


class _Notice(event.Listener):
    """Says once why the first fit is slow."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith("fwl."):
            self.said = True
            logging.getLogger("fwl").warning("fwl is compiling its kernels for this machine; this takes a few seconds.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())
