"""Regression by partialling out: one coefficient, net of many controls and millions of fixed effects.

Start with `fwl.regress`. Each name is imported when first used, so that `import fwl` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fwl.data.files import File as File
    from fwl.errors import FwlError as FwlError
    from fwl.errors import FwlWarning as FwlWarning
    from fwl.fit import Fit as Fit
    from fwl.fit import regress as regress

_HOMES = {
    "File": "data.files",
    "Fit": "fit",
    "FwlError": "errors",
    "FwlWarning": "errors",
    "regress": "fit",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fwl")
    if name not in _HOMES:
        raise AttributeError(f"module 'fwl' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"fwl.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
