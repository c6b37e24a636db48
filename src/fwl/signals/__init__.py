"""Residualising within groups, screening signals, and Fama-MacBeth."""

from fwl.signals.projection import Projection, residualize
from fwl.signals.screening import screen

__all__ = ["Projection", "residualize", "screen"]
