import json
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from augsweep import orchestrator
from augsweep.orchestrator import InputError, run
from augsweep.orchestrator.cluster import Address
from augsweep.orchestrator.estimates import span
from augsweep.orchestrator.interrupts import on_interrupt
from augsweep.orchestrator.resources import Node, Slots, choose_slots, cluster_slots
from augsweep.orchestrator.scheduler.messages import Request
from augsweep.orchestrator.scheduler.private_ray import start_private_ray
from augsweep.orchestrator.scheduler.process import scheduling
from augsweep.orchestrator.settings import Resources
from augsweep.training.recipe import ModelSpec
from helpers import trial_files, write_study

SPEC = ModelSpec("model", 224, (), (), None, parameters=40_000_000, activation_bytes=130_000_000)


def test_trials_spread_over_four_declared_gpus_longest_first_on_reused_workers(tiles, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("augsweep.orchestrator.commands.run.choose_slots", lambda *_: Slots(count=4, gpus=4))
    study = write_study(tmp_path / "study", tiles, matrix={"repeats": 2, "strategies": list("ABEF")})
    finished = run(study, quiet=True).finished
    results = sorted(map(json.loads, trial_files(study, "result.json").values()), key=lambda r: r["started_at"])
    assert len(finished) == len(results) == 24
    workers = Counter((result["hardware"]["gpu"], result["hardware"]["pid"]) for result in results)
    assert sorted(gpu for gpu, _ in workers) == ["0", "1", "2", "3"]
    for worker in workers:
        sizes = [
            r["counts"]["train_samples"] for r in results if (r["hardware"]["gpu"], r["hardware"]["pid"]) == worker
        ]
        assert [size > 50 for size in sizes] == sorted((size > 50 for size in sizes), reverse=True)


def test_cpu_workers_are_limited_by_cores_and_memory(monkeypatch):
    monkeypatch.setattr("augsweep.orchestrator.resources.usable_cores", lambda: 16)
    for gigabytes, threads, workers in ((1000, 1, 16), (1000, 4, 4), (13, 1, 3), (1, 1, 1)):
        memory = type("Memory", (), {"available": gigabytes * 1e9})
        monkeypatch.setattr("psutil.virtual_memory", memory)
        assert choose_slots(Resources(gpus=0, threads_per_trial=threads), [SPEC], 10).count == workers


def test_all_visible_gpus_are_used_unless_told(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setattr("augsweep.orchestrator.resources.usable_cores", lambda: 16)
    monkeypatch.setattr("psutil.virtual_memory", type("Memory", (), {"available": 128e9}))
    for gigabytes, at_once in ((4, 4), (80, 8)):
        card = type("Card", (), {"total_memory": gigabytes * 1e9})
        monkeypatch.setattr("torch.cuda.get_device_properties", lambda _, card=card: card)
        assert choose_slots(Resources(), [SPEC], 10).count == at_once
    assert choose_slots(Resources(gpus=2, trials_per_gpu=3), [SPEC], 10).count == 6
    with pytest.raises(InputError, match="5 GPUs asked for, but torch sees 4"):
        choose_slots(Resources(gpus=5), [SPEC], 10)


def test_gpus_are_shared_only_when_there_are_more_jobs_than_cards():
    slots = Slots(count=8, gpus=4, trials_per_gpu=2)
    assert (slots.for_jobs(4), slots.for_jobs(5)) == (Slots(count=4, gpus=4), slots)


def test_ray_is_never_started_with_its_own_defaults(tmp_path, monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "ray", None)  # so that a broken guard can't start it
    with pytest.raises(RuntimeError, match="must not start"):
        start_private_ray(1, 0, tmp_path)


def test_span_is_that_of_longest_first():
    assert span([2, 7, 3, 4], slots=2) == 9


def node(name, gpus, gigabytes=80, cpus=16, memory=128, problem=""):
    return Node(name, name, cpus, gpus, memory * 1e9, gigabytes * 1e9, problem)


def test_a_clusters_smallest_card_and_the_longest_job_decide_how_cards_are_shared():
    large, head = [node("one", 4), node("two", 4)], node("head", 0, problem="does not see the study.")
    assert cluster_slots(Resources(), [head, *large], [SPEC], 10).count == 16
    assert cluster_slots(Resources(), [*large, node("old", 2, gigabytes=8)], [SPEC], 10).count == 10
    assert cluster_slots(Resources(), large, [SPEC], 10, width=15).count == 8
    with pytest.raises(InputError, match="The node head does not see"):
        cluster_slots(Resources(gpus=0), [head, *large], [SPEC], 10)
    with pytest.raises(InputError, match="9 GPUs asked for, but the cluster has 8: one has 4 GPUs"):
        cluster_slots(Resources(gpus=9), large, [SPEC], 10)


def test_a_cluster_grows_unless_limited_and_thins_out_every_node_when_memory_runs_out():
    one, two = node("one", 4), node("two", 4)
    assert cluster_slots(Resources(), [one], [SPEC], 10).on([one, two]).count == 16
    assert cluster_slots(Resources(gpus=4), [one], [SPEC], 10).on([one, two]).count == 8
    slots, counts = cluster_slots(Resources(gpus=0), [one, two], [SPEC], 10), []
    while slots.fewer() != slots:
        counts.append((slots := slots.fewer()).room())
    assert counts == [16, 8, 4, 2]


@pytest.mark.parametrize("typed", ["local", "ray://head:10001", "http://head:8265", "head:port", "head:99999", ""])
def test_an_address_that_is_not_a_heads_is_refused(typed):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(typed)


def test_a_node_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    monkeypatch.delattr("augsweep.orchestrator.commands.node._route_to")  # so that a broken guard can't start Ray
    with pytest.raises(InputError, match="RAY_AUTH_TOKEN"):
        orchestrator.node("127.0.0.1:6379")


def test_a_signal_that_is_slow_to_handle_does_not_end_the_quiet_moments(tmp_path, monkeypatch):
    """In CPython 3.11, SimpleQueue.get blocks for good if its timeout runs out while it handles a signal."""
    monkeypatch.setattr("augsweep.orchestrator.scheduler.process.spawned", silent_scheduler)
    with (
        scheduling(Request("", None, [], Slots(1)), tmp_path / "ray.log") as events,
        on_interrupt(lambda _: time.sleep(0.4)),
    ):
        threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGTERM]).start()
        assert next(events, "it waited for the scheduler to end") is None


@contextmanager
def silent_scheduler(*_, pass_fds, **__):
    with subprocess.Popen(["sleep", "10"], stdin=subprocess.PIPE, pass_fds=pass_fds) as process:
        yield process
        process.kill()
