"""`regress`, and the `Fit` that it returns: a thin face over the layers beneath."""

from fwl.fit.fit import Fit, regress

__all__ = ["Fit", "regress"]
