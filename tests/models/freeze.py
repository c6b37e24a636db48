"""Write frozen.json: Fama-MacBeth on Grunfeld's panel from R's plm and from linearmodels.

python tests/models/freeze.py [path to Rscript]
"""

import io
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from linearmodels import FamaMacBeth

HERE = Path(__file__).parent
GRUNFELD = pd.read_csv(HERE.parents[1] / "examples" / "grunfeld.csv")
# With the roles of unit and time exchanged, the mean-group estimator is Fama and MacBeth's.
PLM = """
suppressMessages(library(plm))
fit <- pmg(invest ~ value + capital, read.csv(file("stdin")), index = c("year", "firm"))
write.csv(data.frame(coef = sprintf("%.17g", coef(fit)), se = sprintf("%.17g", sqrt(diag(vcov(fit)))),
                     version = as.character(packageVersion("plm"))))
"""


def main(rscript="Rscript"):
    cases = []
    for unbalanced in (False, True):
        frame = GRUNFELD.drop(GRUNFELD.index[::7]) if unbalanced else GRUNFELD

        def keep(tool, coef, se, lags=0, weights=None, unbalanced=unbalanced):
            name = f"{'un' * unbalanced}balanced, {lags} lags" + ", weighted" * bool(weights)
            case = {"tool": tool, "name": name, "unbalanced": unbalanced, "lags": lags, "weights": weights}
            cases.append(case | {"coef": list(coef), "se": list(se)})

        ran = subprocess.run([rscript, "-e", PLM], input=frame.to_csv(), capture_output=True, text=True, check=True)
        plm = pd.read_csv(io.StringIO(ran.stdout))
        keep("plm", plm.coef, plm.se)
        indexed = frame.set_index(["firm", "year"])
        for weights in (None, "value"):
            model = FamaMacBeth.from_formula(
                "invest ~ 1 + value + capital", indexed, weights=weights and indexed[weights]
            )
            for lags in (0, 3):
                fit = model.fit(cov_type="kernel", bandwidth=lags) if lags else model.fit()
                keep("linearmodels", fit.params, fit.std_errors, lags, weights)
    versions = {"plm": plm.version[0], "linearmodels": version("linearmodels")}
    (HERE / "frozen.json").write_text(json.dumps({"versions": versions, "cases": cases}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
