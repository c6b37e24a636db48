"""First-stage strength, overidentification and the Anderson-Rubin test, from the dummy-variable oracle."""

import designs
import numpy as np
import oracle
import pytest

import fwl

INSTRUMENTS = ["z0", "z1", "z2"]
KINDS = [("iid", None), ("hc1", None), ("hc3", None), ("cr1", "cl"), ("cr2", "cl2"), ("cr3", "cl2")]


def draw(seed, endogenous=("d0",)):
    return designs.draw(seed, missing=False, effects=4).but(endogenous=endogenous, instruments=tuple(INSTRUMENTS))


def reduced_form(design, outcome, vcov="iid", cluster=None):
    """The excluded instruments' coefficients, their covariance, and that under iid errors."""
    plain = design.but(frame=design.frame.assign(y=outcome), terms=(*design.terms, *INSTRUMENTS), endogenous=())
    ref = plain.but(instruments=()).reference()
    at = [ref.terms.index(name) for name in INSTRUMENTS]
    return (
        ref.coef.to_numpy()[at],
        ref.covariance(vcov, cluster).matrix[np.ix_(at, at)],
        ref.iid().matrix[np.ix_(at, at)],
    )


def wald(coef, matrix):
    return coef @ np.linalg.solve(matrix, coef) / len(coef)


@pytest.mark.parametrize(("vcov", "cluster"), KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_first_stage_and_anderson_rubin(seed, vcov, cluster):
    design = draw(seed)
    fit, frame = design.fit(vcov=vcov, cluster=cluster), design.frame
    coef, robust, iid = reduced_form(design, frame.d0, vcov, cluster)
    effective = coef @ np.linalg.solve(iid, coef) / np.trace(np.linalg.solve(iid, robust))
    found = fit.first_stage().loc["d0", ["f", "robust_f", "effective_f", "conditional_f"]]
    assert list(found) == pytest.approx([wald(coef, iid), wald(coef, robust), effective, wald(coef, iid)], rel=1e-8)
    test = fit.anderson_rubin(0.3, level=0.99)
    scaling = test.df_den / (test.df_den + 2) if vcov == "cr2" else 1.0  # Hotelling's
    at_null = wald(*reduced_form(design, frame.y - 0.3 * frame.d0, vcov, cluster)[:2])
    assert test.statistic == pytest.approx(at_null * scaling)
    ((low, high),) = test.conf_set
    for edge in (low, high):
        at_edge = wald(*reduced_form(design, frame.y - edge * frame.d0, vcov, cluster)[:2])
        assert at_edge * scaling == pytest.approx(test.critical_value(0.01), rel=1e-7)


def test_a_weak_instrument_gives_an_unbounded_set():
    frame = designs.draw(0, missing=False).frame
    frame["noise"] = np.random.default_rng(1).normal(size=len(frame))
    fit = fwl.regress("y ~ x0 + [d0 ~ noise]", frame)
    intervals = fit.anderson_rubin().conf_set
    assert (intervals[0][0], intervals[-1][1]) == (-np.inf, np.inf)
    for value in np.linspace(-30, 30, 25):
        assert any(low <= value <= high for low, high in intervals) != fit.anderson_rubin(value).rejects()
    assert "weak" in fit.summary()


@pytest.mark.parametrize("seed", range(6))
def test_overidentification(seed):
    design = draw(seed, ("d0", "d1")[: 1 + seed % 2])
    fit, ref = design.fit(), design.reference()
    assert fit.overid().statistic == pytest.approx(ref.sargan(), rel=1e-8)
    assert fit.overid().df_num == 3 - len(design.endogenous)


@pytest.mark.parametrize("cluster", [None, "cl2"])
def test_hansen_j_is_the_two_step_gmm_criterion(cluster):
    frame = designs.draw(0, missing=False).frame
    fit = fwl.regress("y ~ x0 + [d0 ~ z0 + z1 + z2]", frame, vcov="cr1" if cluster else "hc1", cluster=cluster)
    x, z = (frame.assign(one=1.0)[["one", "x0", *more]].to_numpy() for more in (["d0"], INSTRUMENTS))
    scores = z * fit.resid().to_numpy()[:, None]
    scores = oracle.dummies(frame, [cluster]).T @ scores if cluster else scores
    weight = z @ np.linalg.inv(scores.T @ scores) @ z.T
    errors = frame.y.to_numpy() - x @ np.linalg.solve(x.T @ weight @ x, x.T @ weight @ frame.y.to_numpy())
    assert fit.overid().statistic == pytest.approx(errors @ weight @ errors, rel=1e-8)


def test_conditional_f_and_a_joint_null():
    design = draw(1, ("d0", "d1"))
    frame, fit = design.frame, design.fit()
    ref = design.but(frame=frame.assign(y=frame.d0), endogenous=("d1",)).reference()
    coef, iid, _ = reduced_form(design, frame.d0 - ref.coef["d1"] * frame.d1)
    assert fit.first_stage().conditional_f["d0"] == pytest.approx(wald(coef, iid) * 3 / 2, rel=1e-8)
    joint = fit.anderson_rubin([0.2, 0.1])
    assert joint.statistic == pytest.approx(wald(*reduced_form(design, frame.y - 0.2 * frame.d0 - 0.1 * frame.d1)[:2]))
    assert joint.conf_set is None


def test_refusals():
    frame = designs.draw(0).frame
    with pytest.raises(fwl.FwlError, match="exactly identified"):
        fwl.regress("y ~ [d0 ~ z0]", frame).overid()
    with pytest.raises(fwl.FwlError, match="needs a model with instruments"):
        fwl.regress("y ~ d0", frame).first_stage()
    with pytest.raises(fwl.FwlError, match="one for each"):
        fwl.regress("y ~ [d0 ~ z0]", frame).anderson_rubin([1, 2])
