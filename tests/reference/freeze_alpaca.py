"""Write alpaca.json from R. Needs Rscript on the PATH, with alpaca and jsonlite.

cd tests && python -m reference.freeze_alpaca
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

FROZEN = Path(__file__).with_name("alpaca.json")
# The formula, and the lags that the correction allows for.
CASES = {
    "one": ("y ~ x + d | unit", 0),
    "two": ("y ~ x + d | unit + period", 0),
    "dynamic": ("y ~ before + x | unit + period", 1),
    "two lags": ("y ~ before + x | unit", 2),
}
SCRIPT = """
library(alpaca)
paths <- commandArgs(TRUE)
frame <- read.csv(paths[1])
control <- feglmControl(dev.tol = 1e-14, center.tol = 1e-13, iter.max = 200L)
frozen <- list()
for (link in c("logit", "probit")) for (case in list(CASES)) {
  plain <- feglm(as.formula(case[[2]]), frame, binomial(link), control = control)
  fit <- biasCorr(plain, L = case[[3]])
  effects <- getAPEs(fit)
  frozen[[link]][[case[[1]]]] <- list(
    plain = coef(plain), coef = coef(fit), se = sqrt(diag(vcov(fit))), nobs = fit$nobs[["nobs"]],
    plain_effects = getAPEs(plain)$delta, effects = effects$delta, effects_bias = effects$bias.term,
    effects_se = sqrt(diag(effects$vcov))
  )
}
jsonlite::write_json(frozen, paths[2], digits = 12)
"""


def dynamic_panel(units=150, periods=14, seed=0):
    """Choices that depend on the one before. Some units never change theirs."""
    rng = np.random.default_rng(seed)
    effects = rng.normal(size=(units, 1)) + 0.3 * rng.normal(size=periods + 1)
    x, d = rng.normal(size=effects.shape) + effects / 2, rng.random(effects.shape) < 0.4
    y = np.zeros(effects.shape, int)
    for t in range(periods + 1):
        y[:, t] = 2.0 * y[:, t - 1] + 0.8 * x[:, t] - 0.5 * d[:, t] + effects[:, t] - 0.8 + rng.logistic(size=units) > 0
    unit, period = np.divmod(np.arange(units * periods), periods)
    columns = {"y": y[:, 1:], "before": y[:, :-1], "x": x[:, 1:], "d": d[:, 1:].astype(int)}
    return pd.DataFrame({"unit": unit, "period": period} | {name: values.ravel() for name, values in columns.items()})


def main():
    cases = ", ".join(f'list("{name}", "{formula}", {lags}L)' for name, (formula, lags) in CASES.items())
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "panel.csv"), Path(folder, "freeze.R")
        dynamic_panel().to_csv(data, index=False)
        script.write_text(SCRIPT.replace("CASES", cases))
        subprocess.run(["Rscript", script, data, FROZEN], check=True)


if __name__ == "__main__":
    main()
