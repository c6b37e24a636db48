"""A cache that is damaged or cannot be written costs a compilation and nothing more.

These also fail if numba changes the private names that `fwl.kernels.jit` relies on.
"""

import numba
import numpy as np
import pytest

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
