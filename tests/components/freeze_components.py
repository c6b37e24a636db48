"""Freeze variance components from hdfe-stream. From tests/: python -m components.freeze_components"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
from mobility import careers

PATH = Path(__file__).with_name("components.json")
SEEDS, DRAWS = 6, 200
NAMES = ["var(alpha)", "var(psi)", "cov(psi, alpha)"]
# The formula, the weights and what is left out.
CASES = {
    "match": ("y ~ 1 | worker + firm", None, "match"),
    "row": ("y ~ 1 | worker + firm", None, "row"),
    "match, controls and weights": ("y ~ x | worker + firm + year", "w", "match"),
    "row, controls and weights": ("y ~ x | worker + firm + year", "w", "row"),
}


def panel():
    return careers(workers=3000, firms=400, years=6, moves=0.08, seed=5)


def freeze(formula, weights, leave_out):
    """The peer's moments divide by n - 1, and are rescaled to n. Its simulation error is measured across seeds."""
    import polars as pl
    from hdfe_stream import leave_out_kss

    options = {"leave_out": "observation"} if leave_out == "row" else {"centering": "weighted"}
    data, runs = pl.from_pandas(panel()), []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            run = leave_out_kss(
                formula, data, folder, n_draws=DRAWS, seed=seed, verbose=False, weights=weights, **options
            )
        runs.append([run.leave_out[name] for name in NAMES])
    scale = (run.n_obs - 1) / run.n_obs
    return {
        "nobs": run.n_obs,
        "plug_in": [scale * run.plug_in[name] for name in NAMES],
        "corrected": (scale * np.mean(runs, axis=0)).tolist(),
        "error_of_one_run": np.std(runs, axis=0, ddof=1).tolist(),
    }


if __name__ == "__main__":
    PATH.write_text(json.dumps({name: freeze(*case) for name, case in CASES.items()}, indent=1) + "\n")
