"""A variance that is small by chance is cleared after one batch of noise, and one that cancels is not."""

import numpy as np
import pytest

import fwl
from fwl.inference.covariance import cancelling

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")


def draw(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=200) for name in "xzy"} | {"g": np.arange(200) % 5}


@pytest.mark.parametrize(
    "options", [{"cluster": "g"}, {"vcov": "cr2", "cluster": "g"}, {"vcov": fwl.DriscollKraay("g", lags=0)}], ids=str
)
def test_chance_seldom_takes_a_second_batch(options, monkeypatch):
    batches, fits_of_noise = [], cancelling._fits_of_noise

    def counted(estimate, seeds):
        batches.append(seeds.start)
        return fits_of_noise(estimate, seeds)

    monkeypatch.setattr(cancelling, "_fits_of_noise", counted)
    assert all(fwl.regress("y ~ x + z", draw(seed), **options).se().notna().all() for seed in range(60))
    assert batches.count(0) >= 5 and len(batches) <= 1.25 * batches.count(0)


def test_stopping_early_clears_no_term_that_mostly_cancels(monkeypatch):
    def withheld(seed):
        data = draw(seed)
        data["x"] *= np.where(data["g"] == 0, 1, 0.06)  # it shows about 3% of its variance
        return np.isnan(fwl.regress("y ~ x + z", data, vcov=fwl.DriscollKraay("g", lags=0)).se()["x"])

    early = [withheld(seed) for seed in range(60)]
    monkeypatch.setattr(cancelling, "_PLAINLY", np.inf)
    assert early == [withheld(seed) for seed in range(60)] and sum(early) > 50
