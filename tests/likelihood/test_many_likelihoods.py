"""`regress_many` with a family: each member is its own call."""

import pickle

import numpy as np
import pytest
import sources
from choices import OUTCOMES, choice_panel, close
from many_models import assert_same, quietly

import fwl

PANEL = choice_panel(periods=18)
PANEL.loc[[3, 200], "z"] = np.nan
PANEL.loc[[7, 90], ["area", "off"]] = np.nan
PANEL.loc[PANEL.unit == 5, ["count", "chose"]] = 0
PANEL.loc[20, "unit"] = 99
PANEL["side"] = PANEL.unit % 2
PANEL["never"] = (PANEL["count"] + PANEL.chose == 0) & (PANEL.kind == 0)
CALLS = [
    ("poisson", {"exposure": "area", "offset": "center(off)", "cluster": "unit"}),
    ("poisson", {"singletons": "keep", "offset": "lag(off)", "unit": "unit", "time": "period"}),
    ("logit", {"offset": "off", "weights": "w"}),
    ("probit", {"correction": "none"}),
]


@pytest.mark.parametrize(("family", "options"), CALLS)
def test_each_equals_its_own_call(family, options):
    formula = f"{OUTCOMES[family]} ~ x + csw0(z, never) | sw0(unit + half)"
    fits = quietly(fwl.regress_many, formula, PANEL, family=family, split="side", full_sample=True, **options)
    assert len(fits) == 18
    for place, fit in enumerate(fits.values()):
        where = [None, "side == 0", "side == 1"][place // 6]
        own = quietly(getattr(fwl, family), fit.formula, PANEL, where=where, **options)
        assert_same(fit.to_dict(), own.to_dict())
        close(pickle.loads(pickle.dumps(fit)).fitted(), own.fitted())
    assert fits.tidy().groupby("model", sort=False).nobs.first().tolist() == [fit.nobs for fit in fits.values()]
    assert f"18 {family.title()} models" in fits.summary() and "without a finite estimate: 'never'" in fits.summary()


def test_ratios_keep_their_tests():
    fits = quietly(fwl.regress_many, "count + chose ~ x | unit", PANEL, family="poisson").adjust("holm")
    ratios = fits.tidy(exponentiate=True)
    close(ratios.conf_low, [fit.tidy(exponentiate=True).conf_low[0] for fit in fits.values()])
    close(ratios.p_adjusted, fits.tidy().p_adjusted)


@pytest.mark.parametrize("family", ["poisson", "logit"])
def test_romano_wolf_counts_frequencies_as_rows_and_streams(family, tmp_path, monkeypatch):
    def adjusted(data, **options):
        formula = f"{OUTCOMES[family]} ~ t + sw0(x, z) | unit"
        return quietly(fwl.regress_many, formula, data, family=family, **options).adjust(terms="t").tidy().p_adjusted

    counted = {"weights": "times", "weight_kind": "frequency"}
    expected = adjusted(PANEL.loc[PANEL.index.repeat(PANEL.times)])
    close(adjusted(PANEL, **counted), expected)
    close(adjusted(sources.build("folder", PANEL, tmp_path, monkeypatch, [200]), **counted), expected)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("count ~ x", {"offset": "off"}, "Give family="),
        ("count ~ x", {"family": "poison"}, "poisson"),
        ("chose ~ x", {"family": "logit", "exposure": "area"}, "takes no exposure"),
        ("count ~ x", {"family": "poisson", "vcov": "hc3"}, "leverage"),
        (["count ~ x", "count ~ 1 | unit | x ~ t"], {"family": "poisson"}, "no instruments"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(fwl.FwlError, match=cause):
        fwl.regress_many(formula, PANEL, **options)
