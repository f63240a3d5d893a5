import os

import pytest

from onnxjit.support import resources


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A machine of 64 cores, with these files of control groups."""
    monkeypatch.setattr(resources, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def write(membership, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": 200, "cpu/cpu.cfs_period_us": 100}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
    ],
)
def test_cores_follow_the_tightest_quota(container, membership, files, cores):
    container(membership, files)
    assert resources.available_cores() == cores


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/", "memory.max"), ("5:memory:/", "memory/memory.limit_in_bytes")]
)
def test_memory_follows_the_quota(container, membership, file):
    container(membership, {file: 1 << 26})
    assert resources.max_memory.__wrapped__() == 1 << 26
