import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from augsweep import orchestrator
from augsweep.orchestrator import InputError, run, status
from augsweep.orchestrator.config.settings import Resources
from augsweep.orchestrator.execution.cluster import Address
from augsweep.orchestrator.execution.estimates import span
from augsweep.orchestrator.execution.interrupts import on_interrupt
from augsweep.orchestrator.execution.resources import Load, Slots, choose_slots, cluster_slots
from augsweep.orchestrator.scheduler.messages import Node
from augsweep.orchestrator.scheduler.private_ray import start_private_ray
from augsweep.orchestrator.scheduler.process import scheduling
from augsweep.training.cards import Card
from declared_cards import FAILING_MODEL, declare_cards
from helpers import trial_files, write_study

LOAD = Load((3.93e9,))


def cards(count, gigabytes=80):
    return tuple(Card(str(number), gigabytes * 1e9, gigabytes * 1e9) for number in range(count))


def test_a_broken_card_and_a_failing_model_cost_only_themselves(tiles, tmp_path, monkeypatch, capsys):
    declare_cards(monkeypatch, ["broken", "sound", "sound"])
    matrix = {"strategies": list("ABEF"), "models": [FAILING_MODEL, "small_cnn"]}
    study = write_study(tmp_path / "study", tiles, matrix=matrix, resources={"gpus": 3, "trials_per_gpu": 1})
    outcome = run(study)
    assert (len(outcome.finished), {trial.model for trial in outcome.unfinished}) == (12, {FAILING_MODEL})
    assert capsys.readouterr().out.count("GPU 0 is broken") == 1
    assert status(study, quiet=True)["gpus_left_out"][0].startswith("GPU 0 is broken")

    results = sorted(map(json.loads, trial_files(study, "result.json").values()), key=lambda r: r["started_at"])
    workers = {(result["hardware"]["gpu"], result["hardware"]["pid"]) for result in results}
    assert sorted(gpu for gpu, _ in workers) == ["1", "2"]  # so each was reused
    is_long = [result["counts"]["train_samples"] > 50 for result in results]
    assert is_long[:4] == [True] * 4 and is_long[-4:] == [False] * 4


@pytest.fixture
def machine(monkeypatch):
    def set_to(cores, gigabytes):
        monkeypatch.setattr("augsweep.orchestrator.execution.resources.usable_cores", lambda: cores)
        monkeypatch.setattr("augsweep.orchestrator.execution.resources.usable_memory_bytes", lambda: gigabytes * 1e9)

    return set_to


def test_cpu_workers_are_limited_by_cores_and_memory(machine):
    for gigabytes, threads, workers in ((1000, 1, 16), (1000, 4, 4), (13, 1, 3), (1, 1, 1)):
        machine(16, gigabytes)
        assert choose_slots(Resources(gpus=0, threads_per_trial=threads), LOAD, []).count == workers


def test_all_visible_gpus_are_used_unless_told(machine):
    machine(16, 128)
    for gigabytes, at_once in ((4, 4), (80, 8)):
        assert choose_slots(Resources(), LOAD, cards(4, gigabytes)).count == at_once
    assert choose_slots(Resources(gpus=2, trials_per_gpu=3), LOAD, cards(4)).count == 6
    with pytest.raises(InputError, match="5 GPUs asked for, but torch sees 4"):
        choose_slots(Resources(gpus=5), LOAD, cards(4))


def test_when_fewer_gpus_are_asked_for_the_usable_ones_are_taken(machine):
    machine(16, 128)
    visible = [Card("0", 80e9, 1e9), Card("1", problem="is broken."), *cards(4)[2:]]
    assert choose_slots(Resources(gpus=2), LOAD, visible).private_pool().cards == ("2", "3")


def test_cards_that_are_too_old_get_one_message_before_any_trial(tiles, tmp_path, monkeypatch):
    declare_cards(monkeypatch, ["old", "old"])
    with pytest.raises(InputError, match=r"^Each of the GPUs 0, 1 is too old.*add --gpus 0\.$"):
        run(write_study(tmp_path, tiles, resources={"gpus": 2}), quiet=True)
    assert not list(tmp_path.glob("trials/*"))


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
    return Node(name, name, cpus, gpus, memory * 1e9, cards(gpus, gigabytes), problem=problem)


def test_a_clusters_smallest_card_and_the_longest_job_decide_how_cards_are_shared():
    large, head = [node("one", 4), node("two", 4)], node("head", 0, problem="does not see the study.")
    assert cluster_slots(Resources(), LOAD, [head, *large]).count == 16
    assert cluster_slots(Resources(), LOAD, [*large, node("old", 2, gigabytes=8)]).count == 10
    assert cluster_slots(Resources(), Load(LOAD.needs, width=15), large).count == 8
    with pytest.raises(InputError, match="The node head does not see"):
        cluster_slots(Resources(gpus=0), LOAD, [head, *large])
    with pytest.raises(InputError, match="9 GPUs asked for, but the cluster has 8: one has 4 GPUs"):
        cluster_slots(Resources(gpus=9), LOAD, large)


def test_a_cluster_grows_unless_limited_and_thins_out_every_node_when_memory_runs_out():
    one, two = node("one", 4), node("two", 4)
    assert cluster_slots(Resources(), LOAD, [one]).on([one, two]).count == 16
    assert cluster_slots(Resources(gpus=4), LOAD, [one]).on([one, two]).count == 8
    slots, counts = cluster_slots(Resources(gpus=0), LOAD, [one, two]), []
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
        scheduling(tmp_path / "ray.log", on_cluster=False) as scheduler,
        on_interrupt(lambda _: time.sleep(0.4)),
    ):
        threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGTERM]).start()
        assert next(scheduler.events(), "it waited for the scheduler to end") is None


@contextmanager
def silent_scheduler(*_, pass_fds, **__):
    with subprocess.Popen(["sleep", "10"], stdin=subprocess.PIPE, pass_fds=pass_fds) as process:
        yield process
        process.kill()
