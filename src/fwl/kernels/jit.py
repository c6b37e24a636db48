"""How kernels are compiled and cached. Every private name of numba that fwl relies on is in this file."""

from __future__ import annotations

import gc
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

# Kernels allocate nothing, so reference counting (_nrt) would only slow their loops and their compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_RUNTIME_PREFIX = b"NRT_"  # of the names of its functions


class _Rebuilder(CompileResultCacheImpl):
    """Starts numba's runtime, which is compiled anew in each process, only for cached code that calls it."""

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        machine_code, *_ = payload
        if _RUNTIME_PREFIX in pickle.dumps(machine_code):
            rtsys.initialize(target_context)
        return super().rebuild(target_context, payload)


class _ForgivingCache(FunctionCache):
    """A cache whose failures cost a compilation and nothing more."""

    _impl_class = _Rebuilder

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own method first imports all that it can compile, scipy.linalg included, which would take a quarter
        # of a small command's time.
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise almost anything
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            # The index is written first, and must not be left naming a file that holds another version's code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk if any folder is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no writable folder
        compiled._cache = _ForgivingCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. Their cache notices a change to it only if they are in the same file."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


class _Notice(event.Listener):
    """Says once why the first fit is slow."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and _is_ours(event):
            self.said = True
            logging.getLogger("fwl").warning("fwl is compiling its kernels for this machine; this takes a few seconds.")

    def on_end(self, event: Any) -> None:
        pass


class _CollectionPause(event.Listener):
    """Holds off Python's cycle collector while a kernel compiles: it would add a tenth to the time."""

    paused_for: Any = None  # numba compiles one function at a time, with its callees nested inside

    def on_start(self, event: Any) -> None:
        if gc.isenabled() and _is_ours(event):
            self.paused_for = event.data
            gc.disable()

    def on_end(self, event: Any) -> None:
        if self.paused_for is event.data:
            self.paused_for = None
            gc.enable()


def _is_ours(compilation: Any) -> bool:
    return compilation.data["dispatcher"].py_func.__module__.startswith("fwl.")


event.register("numba:compile", _Notice())
event.register("numba:compile", _CollectionPause())
