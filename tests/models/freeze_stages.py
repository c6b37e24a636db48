"""Write stages.json: tests of endogeneity and of the instruments' rank, from fixest, on Grunfeld's panel.

python tests/models/freeze_stages.py [path to Rscript]
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
FORMULAS = [
    "invest ~ capital | firm + year | value ~ value1 + value2",
    "invest ~ 1 | firm | value + capital ~ value1 + value2 + capital2",
    "invest ~ year | value + capital ~ value2 + capital2",
]
FIXEST = """
suppressMessages(library(fixest))
data <- read.csv(file("stdin"))
fit <- feols(as.formula(commandArgs(TRUE)[1]), data, vcov = "iid")
found <- fitstat(fit, ~ wh + cd)
cat(sprintf("%.17g", c(found$wh$stat, found$wh$p, found$cd)), as.character(packageVersion("fixest")))
"""


def with_lags():
    frame = pd.read_csv(HERE.parents[1] / "examples" / "grunfeld.csv")
    lags = {f"{name}{lag}": frame.groupby("firm")[name].shift(lag) for name in ("value", "capital") for lag in (1, 2)}
    return frame.assign(**lags).dropna()


def main(rscript="Rscript"):
    cases = []
    for formula in FORMULAS:
        command = [rscript, "-e", FIXEST, formula]
        ran = subprocess.run(command, input=with_lags().to_csv(), capture_output=True, text=True, check=True)
        *figures, version = ran.stdout.split()
        names = ("wu_hausman", "p_value", "cragg_donald")
        cases.append({"formula": formula} | dict(zip(names, map(float, figures), strict=True)))
    (HERE / "stages.json").write_text(json.dumps({"fixest": version, "cases": cases}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
