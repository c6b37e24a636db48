"""The binned scatter plot. `outcome.py` has the steps."""
