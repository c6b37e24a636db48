"""The part of `Fit` that shows where a coefficient comes from."""

from __future__ import annotations

from fwl.fit.numbers import Numbers


class Understanding(Numbers):
    """The theorem's routes, nested tests, omitted-variable bias and sensitivity."""
