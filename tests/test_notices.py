"""Refusals have types, notices point at the caller, and neither can steer a terminal."""

import pickle
import threading

import numpy as np
import pytest

import fwl
from fwl.errors import BadValues, DataChanged, NotEstimable, warn
from fwl.threads import map_threads


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return {"y": rng.normal(size=20), "x": rng.normal(size=20)}


def test_bad_values_carry_their_column_between_processes(data):
    with pytest.raises(BadValues) as refusal:
        fwl.residualize(data | {"it has changed": ["a"] * 20}, "it has changed")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.column, str(copy)) == ("it has changed", str(refusal.value))


def test_changed_data_and_too_few_rows_have_types(data):
    fit = fwl.regress("y ~ x", data)
    data["x"][0] += 1
    with pytest.raises(DataChanged):
        fit.resid()
    with pytest.raises(NotEstimable):
        fwl.regress("y ~ x | g", data | {"g": np.arange(20)})


def test_control_codes_are_spelt_out(data):
    name = "\x1b[31mred"
    with pytest.warns(fwl.FwlWarning) as notices:
        fwl.regress(f"y ~ x + `{name}`", data | {name: np.ones(20)})
    with pytest.raises(fwl.FwlError) as refusal:
        fwl.regress(f"y ~ `{name}`", data)
    for message in (str(notices[0].message), str(refusal.value)):
        assert r"\x1b[31mred" in message and "\x1b" not in message


def test_a_notice_from_a_worker_thread_points_at_the_caller():
    both = threading.Barrier(2)

    def notify(message):
        both.wait(timeout=30)
        warn(message)

    with pytest.warns(fwl.FwlWarning) as notices:
        map_threads(notify, ["one", "two"], 2)
    assert len(notices) == 2
    assert {(notice.filename, notice.lineno) for notice in notices} == {(__file__, notify.__code__.co_firstlineno + 5)}
