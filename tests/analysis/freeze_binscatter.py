"""Write binscatter.json: dots and intervals from the package binsreg, on Grunfeld's panel.

python tests/analysis/freeze_binscatter.py
"""

import json
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from binsreg import binsreg

HERE = Path(__file__).parent
GRUNFELD = pd.read_csv(HERE.parents[1] / "examples" / "grunfeld.csv")
CASES = [
    {"controls": [], "absorb": None, "bins": 20, "weights": None, "cluster": None},
    {"controls": ["capital"], "absorb": None, "bins": 7, "weights": "year", "cluster": None},
    {"controls": ["capital"], "absorb": "year", "bins": 10, "weights": None, "cluster": None},
    {"controls": ["capital"], "absorb": "firm", "bins": 6, "weights": "capital", "cluster": "year"},
]


def run(controls, absorb, bins, weights, cluster):
    others = GRUNFELD[controls]
    if absorb:
        others = others.join(pd.get_dummies(GRUNFELD[absorb], drop_first=True, dtype=float))
    found = binsreg(
        GRUNFELD.invest.to_numpy(),
        GRUNFELD.value.to_numpy(),
        w=others.to_numpy() if others.shape[1] else None,
        weights=weights and GRUNFELD[weights].to_numpy(float),
        cluster=cluster and GRUNFELD[cluster].to_numpy(),
        nbins=bins,
        dots=(0, 0),
        ci=(1, 0),
        masspoints="off",
        dfcheck=(0, 0),
        noplot=True,
    ).data_plot[0]
    return {
        "x": list(found.dots.x),
        "dots": list(found.dots.fit),
        "low": list(found.ci.ci_l),
        "high": list(found.ci.ci_r),
    }


def main():
    cases = [case | run(**case) for case in CASES]
    (HERE / "binscatter.json").write_text(json.dumps({"binsreg": version("binsreg"), "cases": cases}) + "\n")


if __name__ == "__main__":
    main()
