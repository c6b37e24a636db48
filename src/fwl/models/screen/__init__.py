"""Many signals, each tested on its own. `fit.py` has the steps."""
