"""Write fixest.json: models with i() and g[[t]] from R's fixest, on the panel of tests/events.py.

PYTHONPATH=tests python tests/columns/freeze_fixest.py [path to Rscript]
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from events import event_panel

# Each model as fwl takes it and, where that differs, as fixest does.
MODELS = {
    "y ~ i(rel, ref=c(-1, -1000)) + x | unit + year": None,
    "y ~ i(year, treat, 2003) | unit + year": None,
    "y ~ i(region) + i(year, x)": None,
    "y ~ i(year, i.region, ref=2003, ref2='east') | unit + year": None,
    "y ~ i(rel, ref=[-1, -1000], bin=(-3, 2)) | unit + year": (
        "y ~ i(rel, ref=c(-1, -1000), bin=list('<=-3'=-6:-3, '>=2'=2:4)) | unit + year"
    ),
    "y ~ x | unit[[t]]": None,
    "y ~ x | year + state[[t, s]]": None,
    "y ~ x | unit + state[[t]]": None,
}
# With no small-sample factor, the errors do not depend on how each tool counts parameters.
SCRIPT = """
suppressMessages(library(fixest))
panel <- read.csv(file("stdin"))
fit <- feols(as.formula(commandArgs(TRUE)[1]), panel, weights = ~w, fixef.tol = 1e-11, nthreads = 1)
errors <- se(fit, cluster = ~unit, ssc = ssc(K.adj = FALSE, G.adj = FALSE))
write.csv(data.frame(term = names(coef(fit)), coef = sprintf("%.17g", coef(fit)), se = sprintf("%.17g", errors),
                     version = as.character(packageVersion("fixest"))))
"""


def main(rscript="Rscript"):
    cases = {}
    for formula, theirs in MODELS.items():
        command = [rscript, "-e", SCRIPT, theirs or formula]
        ran = subprocess.run(command, input=event_panel().to_csv(), capture_output=True, text=True, check=True)
        found = pd.read_csv(io.StringIO(ran.stdout))
        terms = found.term.replace("(Intercept)", "Intercept")
        cases[formula] = {"terms": list(terms), "coef": list(found.coef), "se": list(found.se)}
    frozen = {"fixest": found.version[0], "cases": cases}
    Path(__file__).with_name("fixest.json").write_text(json.dumps(frozen, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
