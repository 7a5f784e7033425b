"""Limits in control groups, laid out as the kernel shows them."""

import os

import pytest

from parity_run.process import capacity

MB = 2**20
UNLIMITED_V1 = 2**63 - 4096


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)

    def lay_out(groups, mounts, files):
        lines = [f"30 25 0:26 {root} {tmp_path / name} rw shared:4 - {kind}" for name, root, kind in mounts]
        for name, content in {"cgroup": groups, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return capacity.cores(), capacity.free_memory() / MB

    return lay_out


def test_the_tightest_of_nested_groups_counts_less_what_is_in_use(machine):
    files = {
        "v2/user.slice/cpu.max": "250000 100000",
        "v2/user.slice/memory.max": 100 * MB,
        "v2/user.slice/memory.current": 90 * MB,
        "v2/user.slice/memory.stat": f"anon 1\nactive_file {10 * MB}\ninactive_file {20 * MB}",
        "v2/user.slice/a:b.scope/cpu.max": "max 100000",
        "v2/user.slice/a:b.scope/memory.max": "max",
        "v2/user.slice/a:b.scope/memory.high": 60 * MB,
        "v2/user.slice/a:b.scope/memory.current": 5 * MB,
        "v2/other.slice/cpu.max": "100000 100000",
    }
    place = "0::/user.slice/a:b.scope", [("v2", "/", "cgroup2 cgroup2 rw")]
    assert machine(*place, files) == (3, 40)
    assert machine(*place, {"v2/user.slice/a:b.scope/memory.current": 50 * MB}) == (3, 10)
    assert machine(*place, {"v2/user.slice/a:b.scope/memory.current": 70 * MB}) == (3, 0)


@pytest.mark.parametrize(
    ("root", "job"), [("/", "slurm/job_7"), ("/slurm/job_7", ".")], ids=["host", "container"]
)
def test_version_1_has_a_tree_for_each_controller(machine, root, job):
    groups = "5:cpuset:/\n4:cpu,cpuacct:/slurm/job_7/step_0\n3:memory:/slurm/job_7/step_0\n0::/"
    mounts = [("cpu", root, "cgroup cgroup rw,cpu,cpuacct"), ("memory", root, "cgroup cgroup rw,memory")]
    files = {
        f"cpu/{job}/cpu.cfs_quota_us": 400000,
        f"cpu/{job}/cpu.cfs_period_us": 100000,
        f"cpu/{job}/step_0/cpu.cfs_quota_us": -1,
        f"cpu/{job}/step_0/cpu.cfs_period_us": 100000,
        f"memory/{job}/memory.limit_in_bytes": 100 * MB,
        f"memory/{job}/memory.usage_in_bytes": 80 * MB,
        f"memory/{job}/memory.stat": f"inactive_file 0\ntotal_inactive_file {30 * MB}",
        f"memory/{job}/step_0/memory.limit_in_bytes": UNLIMITED_V1,
    }
    assert machine(groups, mounts, files) == (4, 50)


def test_without_control_groups_the_machine_decides(machine):
    assert capacity.cores() == 64 and capacity.free_memory() > MB
