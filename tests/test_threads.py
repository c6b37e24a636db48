"""A container's CPU quota caps the default number of threads."""

import pytest

from fwl import threads


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"pod/cpu.max": "300000 100000\n", "pod/job/cpu.max": "800000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_the_quota(files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"membership": "0::/pod/job\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUPS", str(tmp_path))
    monkeypatch.setattr(threads, "_OWN_CGROUPS", str(tmp_path / "membership"))
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    assert threads.thread_count(None) == expected
    assert threads.thread_count(8) == 8
