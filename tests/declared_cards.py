"""GPUs that Ray is only told about. Their checks are made up, and their jobs train on the CPU."""

import os
from dataclasses import replace
from pathlib import Path

from augsweep.orchestrator.execution import worker
from augsweep.training.cards import Card
from augsweep.training.devices import use_cpu

FAILING_MODEL = "timm/test_resnet"
_STATES = "DECLARED_CARDS"
_CHECKS = {
    "sound": Card("", 80e9, 80e9),
    "sly": Card("", 80e9, 80e9),  # it passes its check, and fails every job
    "full": Card("", 80e9, 0.2e9),
    "broken": Card("", problem="is broken (CUDA error: uncorrectable ECC error encountered)."),
    "old": Card("", problem="is too old for the installed torch."),
}


def declare_cards(monkeypatch, states):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv(_STATES, ",".join(states))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setattr("torch.cuda.device_count", lambda: len(states))
    monkeypatch.setattr("augsweep.orchestrator.execution.allocation.check_cards", check_cards)
    monkeypatch.setattr("augsweep.orchestrator.execution.round.check_cards", check_cards)
    monkeypatch.setattr("augsweep.orchestrator.execution.training_work.TrainingWork.function", f"{__name__}:run_job")


def check_cards(ids):
    return [replace(_CHECKS[_state(card)], id=card) for card in ids]


def run_job(seat, sweep, job):
    assert os.environ["CUDA_VISIBLE_DEVICES"] == seat.card
    if _state(seat.card) != "sound":
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if job.model == FAILING_MODEL:
        raise ValueError("this model always fails")
    worker.use_gpu = lambda *_, **__: use_cpu()
    worker.run_job(seat, sweep, job)


def _state(card):
    return os.environ[_STATES].split(",")[int(card)]
