"""A panel with counts and choices, and statsmodels' fit of it with every dummy written out."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm

import fwl

FAMILIES = {
    "poisson": sm.families.Poisson(),
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
}
OUTCOMES = {"poisson": "count", "logit": "chose", "probit": "chose"}


def choice_panel(units=24, periods=30, seed=0):
    """So many periods that no unit's outcome is constant."""
    rng, rows = np.random.default_rng(seed), units * periods
    unit, period = np.divmod(np.arange(rows), periods)
    frame = pd.DataFrame({"unit": unit, "period": period, "half": period // 6, "kind": rng.integers(0, 3, rows)})
    effects = 0.4 * rng.normal(size=units)[unit] + 0.3 * np.sin(period // 6)
    frame["x"], frame["z"] = rng.normal(size=rows) + effects, rng.normal(size=rows)
    frame["t"], frame["off"] = rng.uniform(5, 7, rows), 0.3 * rng.normal(size=rows)
    frame["w"], frame["times"] = rng.uniform(0.5, 2, rows), rng.integers(1, 4, rows)
    frame["area"] = rng.uniform(0.5, 3, rows)
    index = 0.4 * frame.x - 0.2 * frame.z + effects
    frame["count"] = rng.poisson(np.exp(index + 0.5))
    frame["chose"] = (index + rng.logistic(size=rows) > 0).astype(int)
    return frame


PANEL = choice_panel()
close = partial(np.testing.assert_allclose, rtol=1e-7)


def fit(family, formula, data=PANEL, **options):
    """fwl's plain maximum likelihood."""
    plain = {} if family == "poisson" else {"correction": "none"}
    return getattr(fwl, family)(f"{OUTCOMES[family]} ~ {formula}", data, **plain, **options)


def written_out(family, formula, frame, *, outcome=None, cov_type="nonrobust", cov_kwds=None, **model):
    """statsmodels' fit by Newton's method, whose covariances use the observed information."""
    glm = sm.GLM.from_formula(f"{outcome or OUTCOMES[family]} ~ {formula}", frame, family=FAMILIES[family], **model)
    start = glm.fit().params
    return glm.fit(start, method="newton", tol=1e-13, cov_type=cov_type, cov_kwds=cov_kwds)
