import os

import pytest

import clq
from clq.compiler.cpu.target import host_target
from clq.devices import host
from clq.system.machine import PHYSICAL_BYTES, usable_cpus, usable_memory


def fake_root(root, groups, files):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/outside/the/container", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/\n2:memory:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "4\n", "cpu,cpuacct/cpu.cfs_period_us": "2"},
            2,
        ),
        ("3:cpuacct,cpu:/", {"cpu,cpuacct/cpu.cfs_quota_us": "6", "cpu,cpuacct/cpu.cfs_period_us": "2"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("", {}, 8),
    ],
)
def test_the_default_threads_follow_affinity_and_quota(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert usable_cpus(fake_root(tmp_path, groups, files)) == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": "4096\n"}, 4096),
        ("3:cpu:/\n2:memory:/gone", {"memory/memory.limit_in_bytes": "8192\n"}, 8192),
        ("2:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, PHYSICAL_BYTES),
        ("", {}, PHYSICAL_BYTES),
    ],
)
def test_memory_follows_the_cgroups_limit(tmp_path, groups, files, expected):
    assert usable_memory(fake_root(tmp_path, groups, files)) == expected


def test_code_is_tuned_for_the_cpus_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: [0], raising=False)
    assert host_target.__wrapped__().cores == 1


def test_a_buffer_over_the_limit_is_refused_before_it_is_touched(monkeypatch):
    monkeypatch.setattr(host, "usable_memory", lambda: 1 << 20)
    heap = host.Heap()
    assert heap.allocate(1 << 20).nbytes == 1 << 20
    with pytest.raises(clq.Error, match="MEM_OBJECT_ALLOCATION_FAILURE"):
        heap.allocate(2 << 20)
