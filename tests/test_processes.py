"""The library under concurrent callers, in child processes, and where nothing can be cached."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import designs
import numpy as np
import pytest
from checks import assert_close, assert_same_fit
from threadpoolctl import threadpool_info, threadpool_limits

import fwl

FOUR_ROWS = "{'x': [0, 1, 2, 3], 'z': [0, 1, 0, 1], 'y': [1, 4, 3, 10]}"


@pytest.fixture(scope="module")
def large():
    """Enough rows for worker threads, on a graph that needs the approximate Cholesky factor."""
    return designs.draw(0, shape="mobility", rows=120_000, effects=3, weighting=None, missing=False)


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def test_concurrent_callers_get_the_same_bits_and_blas_is_given_back(large):
    expected = large.fit(cluster="cl", threads=2)
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            fits = list(pool.map(lambda _: large.fit(cluster="cl", threads=2), range(8)))
            shared = list(pool.map(lambda _: expected.with_vcov(cluster="cl2").se(), range(4)))
        assert threadpool_info() == before
    assert all(fit.vcov().equals(expected.vcov()) for fit in fits)
    assert all(errors.equals(shared[0]) for errors in shared)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_child_process_fits_after_its_parent_has(large, method):
    options = {"cluster": "cl", "threads": 2}
    expected = fwl.regress(large.formula, large.frame, **options)
    with multiprocessing.get_context(method).Pool(1) as pool:
        fit = pool.apply_async(fwl.regress, (large.formula, large.frame), options).get(timeout=200)
    assert_same_fit(fit, expected)
    assert_close(fit.resid(), expected.resid())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))])
def test_a_copy_of_a_fit_stands_alone(duplicate):
    frame = designs.draw(1, missing=True).frame
    fit = fwl.regress("y ~ scale(x0) + C(d) | a[t] + b", frame, weights="w", cluster="cl")
    expected = fit.resid(), fit.with_vcov("cr2", "cl").se(), fit.predict(frame)
    other = duplicate(fit)
    del fit
    found = other.resid(), other.with_vcov("cr2", "cl").se(), other.predict(frame)
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b, 1e-12)


def test_a_pickle_leaves_out_the_columns_that_were_not_used():
    frame = designs.draw(0).frame.assign(note="confidential")
    assert b"confidential" not in pickle.dumps(fwl.regress("y ~ x0 | a", frame))


def test_importing_is_light_and_a_fit_with_nothing_absorbed_compiles_nothing():
    python(
        "import sys, fwl; assert 'numpy' not in sys.modules\n"
        f"fit = fwl.regress('y ~ x', {FOUR_ROWS}, cluster='z'); fit.with_vcov('hc3'); fit.resid()\n"
        "assert 'numba' not in sys.modules"
    )


def test_no_folder_can_hold_the_cache():
    done = python(
        "from numba.core import caching\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
        f"import fwl; print(fwl.regress('y ~ x | z', {FOUR_ROWS}).coef()['x'])"
    )
    assert np.isclose(float(done.stdout), 2)
    assert done.stderr.count("compiling") == 1
