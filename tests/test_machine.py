import os

import pytest
import torch

from longtail import machine
from longtail.models.hardware import Hardware


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "9900000 100000"}, 64),
        ({"jobs/cpu.max": "250000 100000", "jobs/own/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_thread_count_respects_the_cgroup_quota(tmp_path, monkeypatch, files, expected_count):
    for name, text in (files | {"own": "0::/jobs/own"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "PROCESS_CGROUP_FILE", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    assert machine.get_cpu_thread_count() == Hardware.choose("cpu").threads == expected_count
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert machine.get_cpu_thread_count() == 3
