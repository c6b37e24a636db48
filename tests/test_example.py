"""The shipped example runs, and its two routes give the oracle's slope."""

import runpy
from pathlib import Path

import oracle

SCRIPT = Path(__file__).parents[1] / "examples" / "grunfeld.py"


def test_grunfeld(capsys):
    data = runpy.run_path(str(SCRIPT))["data"]
    slope = oracle.fit(data, "invest", ["value"], controls=["capital"], absorb=["firm", "year"]).coef["value"]
    assert capsys.readouterr().out.count(f": {slope:.6f}\n") == 2
