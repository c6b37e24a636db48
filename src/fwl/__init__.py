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
    from fwl.fit.compare import compare as compare
    from fwl.fit.fama_macbeth import FamaMacBeth as FamaMacBeth
    from fwl.fit.fama_macbeth import fama_macbeth as fama_macbeth
    from fwl.fit.table import table as table
    from fwl.inference.serial import DriscollKraay as DriscollKraay
    from fwl.inference.serial import NeweyWest as NeweyWest
    from fwl.inference.test import Test as Test
    from fwl.signals import Projection as Projection
    from fwl.signals import residualize as residualize
    from fwl.signals import screen as screen

_HOMES = {
    "DriscollKraay": "inference.serial",
    "FamaMacBeth": "fit.fama_macbeth",
    "File": "data.files",
    "Fit": "fit",
    "FwlError": "errors",
    "FwlWarning": "errors",
    "NeweyWest": "inference.serial",
    "Projection": "signals",
    "Test": "inference.test",
    "compare": "fit.compare",
    "fama_macbeth": "fit.fama_macbeth",
    "regress": "fit",
    "residualize": "signals",
    "screen": "signals",
    "table": "fit.table",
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
