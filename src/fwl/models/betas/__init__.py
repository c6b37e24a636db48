"""Each group's own coefficients, in windows or over all its rows. `fit.py` has the steps."""
