"""Shortening the start of a process that runs one command. The library leaves its caller's process alone."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

# scipy fetches every name of numpy as it loads, which imports these. Nothing uses them.
_UNUSED_IN_NUMPY = ("f2py", "testing")
_BLAS_SPIN_EXPONENT = "20"  # an idle thread of OpenBLAS spins for two to this power of cycles before it sleeps


def collect_less_garbage() -> None:
    """Searching the imported libraries for garbage, again and again and at exit, takes a third of a small command."""
    gc.set_threshold(700, 100, 100)
    atexit.register(gc.freeze)


def let_idle_blas_sleep() -> None:
    """numpy's and scipy's BLAS threads each spin for a while as they start, which slows a machine that is busy."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _BLAS_SPIN_EXPONENT)


def defer_unused_imports() -> None:
    """Import numpy, and leave some of its packages to be run when something is first taken from them."""
    import numpy

    for name in _UNUSED_IN_NUMPY:
        full_name = f"numpy.{name}"
        spec = None if full_name in sys.modules else find_spec(full_name)
        if spec is None or spec.loader is None:
            continue
        spec.loader = LazyLoader(spec.loader)
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[full_name] = module
        setattr(numpy, name, module)
