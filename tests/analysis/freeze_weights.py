"""Refresh weights.json from twowayfeweights 0.1.0 on PyPI: PYTHONPATH=tests python tests/analysis/freeze_weights.py"""

import json
from pathlib import Path

from treatments import CASES
from twowayfeweights import twowayfeweights

if __name__ == "__main__":
    frozen = {}
    for name, (data, controls, weights) in CASES.items():
        found = twowayfeweights(data(), "y", "unit", "year", "d", controls=controls, weights=weights)
        frozen[name] = {
            figure: getattr(found, figure)
            for figure in ("beta", "tot_cells", "nr_plus", "nr_minus", "sum_minus", "sensibility")
        } | {"by_year": found.weights.groupby("Time_TWFE").weight.sum().tolist()}
    Path(__file__).with_name("weights.json").write_text(json.dumps(frozen, indent=1) + "\n")
