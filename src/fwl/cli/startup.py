"""Shortening the start and end of a process that runs one command. The library leaves its caller's process alone."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from pathlib import Path
from typing import Any

# scipy fetches every name of numpy as it loads, which imports these. Nothing uses them.
_UNUSED_IN_NUMPY = ("f2py", "testing")
_BLAS_SPIN_EXPONENT = "20"  # an idle thread of OpenBLAS spins for two to this power of cycles before it sleeps


def collect_less_garbage() -> None:
    """Searching the imported libraries for garbage, again and again and at exit, takes a third of a small command."""
    gc.set_threshold(700, 300, 100)
    atexit.register(gc.freeze)


def preload_distributions() -> None:
    """Load the compiled functions of scipy.special alone. Their package takes eight times as long."""
    from fwl.inference.distributions import preloaded

    spec = find_spec("scipy.special")
    if spec is None or spec.name in sys.modules:
        return
    sys.modules[spec.name] = module_from_spec(spec)  # an empty stand-in
    try:
        with suppress(ImportError, AttributeError):  # another scipy may lay them out otherwise
            preloaded.update(vars(import_module(f"{spec.name}._ufuncs")))
    finally:
        del sys.modules[spec.name]


def start_reading(options: dict[str, Any]) -> None:
    """Have a spare core decode those columns of a Parquet file that a command's options name."""
    from fwl.data.read.streams import compression_of, format_by_name
    from fwl.threads import thread_count

    path = Path(options["path"]).absolute()
    is_loaded = not (options["stream"] or options["scheduler"])
    has_spare_core = options.get("threads") != 1 and thread_count(None) > 1
    is_parquet = os.path.isfile(path) and format_by_name(path) == "parquet" and not compression_of(path)
    if is_parquet and is_loaded and has_spare_core:
        from fwl.data.read.ahead import read_ahead

        read_ahead(path, " ".join(str(value) for value in options.values() if isinstance(value, str | tuple)))


def leave_at_once(status: object) -> None:
    """End the process without taking its modules apart. It returns if a profiler or a debugger is watching."""
    if isinstance(status, int) and not (sys.getprofile() or sys.gettrace()):
        atexit._run_exitfuncs()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):  # the command has flushed its own output, and told of any failure
                stream.flush()
        os._exit(status)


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
