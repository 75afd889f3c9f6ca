"""The limits of containers, systemd and Slurm, on made-up trees of control groups."""

from types import SimpleNamespace

import pytest

from augsweep.data import limits

GB = 1 << 30


@pytest.fixture
def confined(tmp_path, monkeypatch):
    """Return a function that gives the cores and gigabytes that such files leave of a 96-core, 500 GB host."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(96))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(limits, "_GROUPS_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")

    def measure(own, files=None, **variables):
        monkeypatch.setattr("os.environ", variables)
        for name, text in ({"own": own} | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        limits.usable_cores.cache_clear()
        return limits.usable_cores(), limits.usable_memory_bytes() / GB

    yield measure
    limits.usable_cores.cache_clear()


def test_no_limit_leaves_the_whole_host(confined):
    assert confined("0::/user", {"user/cpu.max": "max 100000", "user/memory.max": "max"}) == (96, 500)


def test_a_container_is_held_to_its_quota_and_cached_files_are_not_counted(confined):
    memory = {"memory.max": 8 * GB, "memory.current": 5 * GB, "memory.stat": f"anon {GB}\ninactive_file {4 * GB}"}
    assert confined("0::/", memory | {"cpu.max": "350000 100000"}) == (4, 7)


def test_an_ancestors_limit_holds_in_the_older_hierarchy(confined):
    files = {
        "cpu/job/cpu.cfs_quota_us": 200000,
        "cpu/job/cpu.cfs_period_us": 100000,
        "cpu/job/step/cpu.cfs_quota_us": -1,
        "cpu/job/step/cpu.cfs_period_us": 100000,
        "memory/job/memory.limit_in_bytes": 16 * GB,
        "memory/job/memory.usage_in_bytes": GB,
        "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
    }
    assert confined("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/", files) == (2, 15)


def test_a_slurm_allowance_holds_even_where_it_is_not_enforced(confined):
    assert confined("0::/", SLURM_CPUS_ON_NODE="6", SLURM_MEM_PER_CPU="2048") == (6, 12)
    assert confined("0::/", SLURM_MEM_PER_NODE="0") == (96, 500)
