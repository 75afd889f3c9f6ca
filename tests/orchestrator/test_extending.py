"""What it takes to add a control or a setting, and jobs that are formed from the samples alone."""

import errno
import os
from dataclasses import dataclass

from augsweep.data.controls import CONTROLS, Control
from augsweep.data.parallel import silently
from augsweep.data.samples import Samples
from augsweep.data.strategies import STRATEGIES
from augsweep.orchestrator import export, predict, report, run, screen
from augsweep.orchestrator.execution.jobs import Sweep, make_jobs
from augsweep.orchestrator.execution.resources import Slots
from augsweep.orchestrator.execution.work import Seat
from augsweep.orchestrator.execution.worker import run_job
from augsweep.orchestrator.planning.adoption import adopt
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.study import Study
from augsweep.training.lease import Lease
from augsweep.training.recipe import Recipe
from helpers import mlflow_runs, write_study


def run_in_this_process(study):
    """Train with the worker's own code but no Ray, so that what a test has patched holds for it too."""
    made = make_plan(Study.open(study), silently)
    records = adopt(made, print, may_set_aside=False)
    lease = Lease.grant(made.study.leases)
    for job in make_jobs(made, [trial for trial, record in records.items() if not record.result]):
        run_job(Seat(lease, lease.folder / "pulse", 1, "", 1), Sweep.of(made, Slots(1)), job)
    lease.revoke()
    return run(study, quiet=True)


def every_other_sample(split):
    return split._replace(train=Samples(split.train.images[::2], split.train.views[::2]))


def test_a_control_takes_one_entry_and_its_sampling_rule(study, tiles, monkeypatch, no_ray):
    half = Control(
        letter="C-half",
        name="half",
        method="trains on every other sample",
        lies_between=(STRATEGIES["B"], STRATEGIES["C"]),
        causes=("half of the views", "the other half"),
        sample=every_other_sample,
    )
    monkeypatch.setitem(CONTROLS, half.letter, half)
    outcome = run_in_this_process(write_study(study, tiles, matrix={"controls": ["half"]}))
    assert len(outcome.results.query("strategy == 'C-half'")) == 6
    page = (study / "report/index.html").read_text()
    assert "C-half trains on every other sample." in page and "came from the other half" in page
    assert len(mlflow_runs(study)) == 33 + 6


def test_a_new_training_setting_moves_no_trial_until_it_is_used():
    @dataclass(frozen=True)
    class Later(Recipe):
        label_smoothing: float = 0.0

    assert Later().identity == Recipe().identity == Recipe(max_epochs=9, deterministic=True).identity
    assert Later(label_smoothing=0.1).identity == Recipe().identity | {"label_smoothing": 0.1}


def test_equal_sets_under_two_names_both_finish(study, tiles, no_ray):
    sets = {"one": {"flip": True}, "two": {"flip": True}}
    outcome = run_in_this_process(write_study(study, tiles, augmentations=sets))
    by_set = outcome.results.query("strategy == 'A'").groupby("augmentation")["val_accuracy"].agg(list)
    assert outcome.unfinished == {} and len(by_set["one"]) == 6 and by_set["one"] == by_set["two"]


def test_a_budget_with_no_room_for_copies_trains_once(tiles, tmp_path):
    study = write_study(tmp_path, tiles, matrix={"budgets": [4, 8], "budget_samples": 8})
    made = make_plan(Study.open(study), silently)
    jobs = make_jobs(made, [trial for trial in made.trials if trial.fold == 1])
    assert sorted((job.trials[0].budget, len(job.trials)) for job in jobs) == [("4", 1), ("4", 1), ("8", 2)]


def test_a_disk_that_refuses_chmod_holds_a_whole_study(tiles, tmp_path, monkeypatch, no_ray):
    def refuse_mode(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    for name in ("chmod", "fchmod"):
        monkeypatch.setattr(os, name, refuse_mode)
    study = write_study(tmp_path / "study", tiles, matrix={"strategies": ["B"]})
    assert len(run_in_this_process(study).results) == len(mlflow_runs(study)) == 6
    assert report(study, quiet=True).exists() and screen(study, quiet=True).page.exists()
    assert len(predict(export(study, tmp_path / "model", quiet=True), tiles, quiet=True)) == 24
