"""A cache that is damaged or cannot be written costs a compilation and nothing more.

These also fail if numba changes the private names that `fwl.kernels.jit` relies on.
"""

import subprocess
import sys

import numba
import numpy as np
import pytest

import fwl
from fwl.kernels.jit import kernel


def double(values):
    values[0] *= 2


def allocate():
    return np.zeros(3)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def run(dtype=float):
    """Call the kernel as a new process would, and say whether it came from the cache."""
    compiled, values = kernel(double), np.array([3], dtype)
    compiled(values)
    assert values[0] == 6
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cut_file_is_replaced(cache, ending, share):
    assert not run()
    (path,) = cache.rglob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert not run()
    assert run()


def test_a_full_disk_leaves_no_entry_that_names_other_code(cache, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    run(int)
    next(cache.rglob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", fail)
        assert not run()
    assert not run()
    assert run()


def test_reference_counting_is_off_so_a_kernel_cannot_allocate(cache):
    assert numba.njit(allocate)().size == 3
    with pytest.raises(numba.TypingError):
        kernel(allocate)()


def test_a_new_process_runs_cached_kernels_without_loading_what_numba_compiles_with():
    rows = {"x": [0, 1, 2, 3], "z": [0, 1, 0, 1], "y": [1, 4, 3, 10]}
    fwl.regress("y ~ x | z", rows)  # fills the cache
    code = f"import sys, fwl; print(fwl.regress('y ~ x | z', {rows}).coef()['x'], 'numba.np.arraymath' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    slope, loaded = done.stdout.split()
    assert float(slope) == pytest.approx(2, rel=1e-12)
    assert loaded == "False"
