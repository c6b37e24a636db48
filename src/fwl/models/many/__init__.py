"""Several models in one call. `fit.py` has the steps."""
