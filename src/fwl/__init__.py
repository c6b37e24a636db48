"""Regression by partialling out: one coefficient, net of many controls and millions of fixed effects.

Start with `fwl.regress`. Each name is imported when first used, so that `import fwl` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fwl.api.betas import betas as betas
    from fwl.api.coefplot import coefplot as coefplot
    from fwl.api.coefplot import coefplot_data as coefplot_data
    from fwl.api.compare import compare as compare
    from fwl.api.did import DiD as DiD
    from fwl.api.did import did as did
    from fwl.api.double_ml import DoubleMLFit as DoubleMLFit
    from fwl.api.double_ml import double_ml as double_ml
    from fwl.api.double_selection import DoubleSelection as DoubleSelection
    from fwl.api.double_selection import double_selection as double_selection
    from fwl.api.experiment import Experiment as Experiment
    from fwl.api.experiment import experiment as experiment
    from fwl.api.factor_model import FactorModel as FactorModel
    from fwl.api.factor_model import factor_model as factor_model
    from fwl.api.fama_macbeth import FamaMacBeth as FamaMacBeth
    from fwl.api.fama_macbeth import fama_macbeth as fama_macbeth
    from fwl.api.fit import Fit as Fit
    from fwl.api.fits import Fits as Fits
    from fwl.api.fitted import FittedProjection as FittedProjection
    from fwl.api.fitted import load as load
    from fwl.api.likelihood import logit as logit
    from fwl.api.likelihood import poisson as poisson
    from fwl.api.likelihood import probit as probit
    from fwl.api.likelihood_fit import LikelihoodFit as LikelihoodFit
    from fwl.api.projection import Projection as Projection
    from fwl.api.projection import residualize as residualize
    from fwl.api.regress import regress as regress
    from fwl.api.regress_many import regress_many as regress_many
    from fwl.api.residualizer import Residualizer as Residualizer
    from fwl.api.screen import plot_decay as plot_decay
    from fwl.api.screen import screen as screen
    from fwl.api.screen import screen_periods as screen_periods
    from fwl.api.table import table as table
    from fwl.data.read import File as File
    from fwl.errors import FwlError as FwlError
    from fwl.errors import FwlWarning as FwlWarning
    from fwl.inference.covariance.serial import DriscollKraay as DriscollKraay
    from fwl.inference.covariance.serial import NeweyWest as NeweyWest
    from fwl.inference.covariance.spatial import Conley as Conley
    from fwl.inference.hypotheses.test import Test as Test

_HOMES = {
    "Conley": "inference.covariance.spatial",
    "DiD": "api.did",
    "DoubleMLFit": "api.double_ml",
    "DoubleSelection": "api.double_selection",
    "DriscollKraay": "inference.covariance.serial",
    "Experiment": "api.experiment",
    "FactorModel": "api.factor_model",
    "FamaMacBeth": "api.fama_macbeth",
    "File": "data.read",
    "Fit": "api.fit",
    "Fits": "api.fits",
    "FittedProjection": "api.fitted",
    "FwlError": "errors",
    "FwlWarning": "errors",
    "LikelihoodFit": "api.likelihood_fit",
    "NeweyWest": "inference.covariance.serial",
    "Projection": "api.projection",
    "Residualizer": "api.residualizer",
    "Test": "inference.hypotheses.test",
    "betas": "api.betas",
    "coefplot": "api.coefplot",
    "coefplot_data": "api.coefplot",
    "compare": "api.compare",
    "did": "api.did",
    "double_ml": "api.double_ml",
    "double_selection": "api.double_selection",
    "experiment": "api.experiment",
    "factor_model": "api.factor_model",
    "fama_macbeth": "api.fama_macbeth",
    "load": "api.fitted",
    "logit": "api.likelihood",
    "plot_decay": "api.screen",
    "poisson": "api.likelihood",
    "probit": "api.likelihood",
    "regress": "api.regress",
    "regress_many": "api.regress_many",
    "residualize": "api.projection",
    "screen": "api.screen",
    "screen_periods": "api.screen",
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
