"""The factor model. `fit.py` has the steps."""
