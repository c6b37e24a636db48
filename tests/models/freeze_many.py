"""Write many.json: stepwise and split models from fixest, on Grunfeld's panel with some values removed.

python tests/models/freeze_many.py [path to Rscript]
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
# The formula, the split and the cluster. fixest puts effects before outcomes, so results are matched by formula.
CASES = [
    ("c(invest, gappy) ~ value + csw0(capital, lagged) | sw(firm, firm + year)", "", "firm"),
    ("invest ~ sw(value, capital) | csw0(firm, year)", "", ""),
    ("invest ~ mvsw(value, capital, lagged)", "", ""),
    ("c(invest, gappy) ~ csw(value, capital) | firm", "era", "firm"),
    ("invest ~ sw0(year) | firm | value ~ lagged + capital", "", ""),
]
FIXEST = """
suppressMessages(library(fixest))
setFixest_notes(FALSE)
given <- commandArgs(TRUE)
data <- read.csv(file("stdin"))
split <- if (given[2] == "-") NULL else as.formula(paste("~", given[2]))
vcov <- if (given[3] == "-") "iid" else as.formula(paste("~", given[3]))
for (fit in as.list(feols(as.formula(given[1]), data, split = split, vcov = vcov))) {
  sample <- if (is.null(split)) "" else fit$model_info$sample$value
  cat(sprintf("%s;%s;%s;%s;%.17g;%.17g;%d;%s\\n", all.vars(fit$fml)[1], paste(fit$fixef_vars, collapse = " + "), sample,
      paste(names(coef(fit)), collapse = " "), coef(fit), se(fit), nobs(fit), packageVersion("fixest")), sep = "")
}
"""
COLUMNS = ["outcome", "effects", "sample", "terms", "estimate", "std_error", "nobs", "fixest"]


def grunfeld():
    frame = pd.read_csv(HERE.parents[1] / "examples" / "grunfeld.csv")
    frame["lagged"] = frame.groupby("firm")["value"].shift(1)
    frame["gappy"] = (frame.invest**0.5).mask(frame.index % 13 == 0)
    frame["era"] = pd.cut(frame.year, [0, 1941, 1945, 9999], labels=["before", "during", "later"]).astype(str)
    return frame


def main(rscript="Rscript"):
    cases = []
    for formula, split, cluster in CASES:
        command = [rscript, "-e", FIXEST.replace("\\n", "\\\\n"), formula, split or "-", cluster or "-"]
        ran = subprocess.run(command, input=grunfeld().to_csv(), capture_output=True, text=True, check=True)
        rows = pd.read_csv(io.StringIO(ran.stdout), sep=";", names=COLUMNS, keep_default_na=False)
        models = [
            dict(zip(COLUMNS[:4], key, strict=True))
            | {"nobs": int(own.nobs.iloc[0]), "estimate": own.estimate.tolist(), "std_error": own.std_error.tolist()}
            for key, own in rows.groupby(COLUMNS[:4], sort=False)
        ]
        cases.append({"formula": formula, "split": split or None, "cluster": cluster or None, "models": models})
    (HERE / "many.json").write_text(json.dumps({"fixest": rows.fixest[0], "cases": cases}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
