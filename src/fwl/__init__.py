"""Regression by partialling out: one coefficient, net of many controls and millions of fixed effects.

Start with `fwl.regress`. Each name is imported when first used, so that `import fwl` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fwl.api.compare import compare as compare
    from fwl.api.fama_macbeth import FamaMacBeth as FamaMacBeth
    from fwl.api.fama_macbeth import fama_macbeth as fama_macbeth
    from fwl.api.fit import Fit as Fit
    from fwl.api.projection import Projection as Projection
    from fwl.api.projection import residualize as residualize
    from fwl.api.regress import regress as regress
    from fwl.api.screen import screen as screen
    from fwl.api.table import table as table
    from fwl.data.read import File as File
    from fwl.errors import FwlError as FwlError
    from fwl.errors import FwlWarning as FwlWarning
    from fwl.inference.covariance.serial import DriscollKraay as DriscollKraay
    from fwl.inference.covariance.serial import NeweyWest as NeweyWest
    from fwl.inference.hypotheses.test import Test as Test

_HOMES = {
    "Conley": "inference.covariance.spatial",
    "betas": "api.betas",
    "FactorModel": "api.factor_model",
    "factor_model": "api.factor_model",
    "screen_periods": "api.screen",
    "DriscollKraay": "inference.covariance.serial",
    "FamaMacBeth": "api.fama_macbeth",
    "File": "data.read",
    "Fit": "api.fit",
    "FwlError": "errors",
    "FwlWarning": "errors",
    "NeweyWest": "inference.covariance.serial",
    "Projection": "api.projection",
    "Test": "inference.hypotheses.test",
    "compare": "api.compare",
    "fama_macbeth": "api.fama_macbeth",
    "regress": "api.regress",
    "residualize": "api.projection",
    "screen": "api.screen",
    "table": "api.table",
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
