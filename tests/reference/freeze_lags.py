"""Write lags.json: models with lags, leads and differences from R's fixest, on a shuffled panel with gaps.

cd tests && python -m reference.freeze_lags [path to Rscript]
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Each model as fwl takes it, and as fixest does.
MODELS = {
    "y ~ lag(x) | firm + year": "y ~ l(x) | firm + year",
    "y ~ lag(x, [0, 1, 2]) + lead(z) | firm": "y ~ l(x, 0:2) + f(z) | firm",
    "diff(y) ~ diff(x, 2) + lag(z, 3) | year": "d(y) ~ d(x, 2) + l(z, 3) | year",
    "lead(y, 2) ~ lag(np.log(w)) + lag(x):z | firm": "f(y, 2) ~ l(log(w)) + l(x):z | firm",
    "y ~ z + [lag(y) ~ lag(x, [1, 2])] | year": "y ~ z | year | l(y) ~ l(x, 1:2)",
}
# With no small-sample factor, the errors do not depend on how each tool counts parameters.
# Zero weights choose the rows, as fixest 0.14.2 fails on lags together with `subset`.
SCRIPT = """
suppressMessages(library(fixest))
data <- read.csv(file("stdin"))
fit <- feols(as.formula(commandArgs(TRUE)[1]), data, panel.id = ~firm + year, fixef.tol = 1e-11,
             weights = ~sqrt(w) * (year > 2001 & w > 0.6), fixef.rm = "singleton", nthreads = 1, notes = FALSE)
errors <- se(fit, cluster = ~firm, ssc = ssc(K.adj = FALSE, G.adj = FALSE))
write.csv(data.frame(term = names(coef(fit)), coef = sprintf("%.17g", coef(fit)), se = sprintf("%.17g", errors),
                     nobs = nobs(fit), version = as.character(packageVersion("fixest"))))
"""
OPTIONS = {"unit": "firm", "time": "year", "where": "year > 2001 & w > 0.6", "weights": "np.sqrt(w)"}


def gappy_panel():
    """60 firms over 14 years, with a fifth of the rows gone and some values missing."""
    rng = np.random.default_rng(14)
    panel = pd.DataFrame([(firm, year) for firm in range(60) for year in range(2000, 2014)], columns=["firm", "year"])
    size = len(panel)
    panel = panel.assign(x=rng.normal(size=size), z=rng.normal(size=size), w=rng.uniform(0.5, 2, size))
    panel["y"] = panel.x + 0.5 * panel.x.shift(fill_value=0) + rng.normal(size=size)
    panel.loc[rng.random(size) < 0.05, "x"] = np.nan
    return panel.iloc[rng.permutation(size)[: size * 4 // 5]].round(6)


def main(rscript="Rscript"):
    cases = {}
    for formula, theirs in MODELS.items():
        command = [rscript, "-e", SCRIPT, theirs]
        ran = subprocess.run(command, input=gappy_panel().to_csv(), capture_output=True, text=True, check=True)
        found = pd.read_csv(io.StringIO(ran.stdout))
        cases[formula] = {name: list(found[name]) for name in ("term", "coef", "se")} | {"nobs": int(found.nobs[0])}
    frozen = {"fixest": found.version[0], "cases": cases}
    Path(__file__).with_name("lags.json").write_text(json.dumps(frozen, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
