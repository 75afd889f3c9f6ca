"""Finding the trials that make up an exported model, and writing its folder."""

import shutil
from pathlib import Path

from ...analysis.stats.overview import overview
from ...analysis.text.model_choice import ModelChoice, choose_model
from ...data.errors import InputError, some
from ...training.checkpoints import save_tensors, snapshot
from ...training.devices import borrowing_torch
from ...training.kept_model import KeptModel
from ...training.models import frozen_model
from ...training.recipe import ModelSpec
from ..planning.selection import Wanted, select
from ..store.matrix import Matrix
from ..store.model_files import starting_weights
from ..store.parquet import read_parquet
from ..store.records import Record, results_of
from ..store.study import Study
from ..store.trials import WEIGHTS, Trial
from ..tracking.flavor import add_pyfunc_flavor
from .gathering import gather

_ENCODER = "encoder.safetensors"


def choose_trials(
    study: Study, matrix: Matrix, records: dict[Trial, Record], wanted: Wanted
) -> tuple[ModelChoice, list[Trial]]:
    """Fill in what `wanted` leaves open with the study's recommendation. Returns the choice and its folds' trials."""
    candidates = select(matrix.trials, wanted)
    # As the matrix spells them. The last trial is one that has the set, even if the first is unaugmented.
    named = {axis: getattr(candidates[-1], axis) for axis in ("strategy", "model", "augmentation") if axis in wanted}
    choice = choose_model(overview(gather(study, matrix, records)), **named)
    axes = choice.findings.evidence.arm(choice.strategy, choice.model)._asdict()
    members = select(matrix.trials, wanted | {axis: [value] for axis, value in axes.items()})
    if unfinished := [trial for trial in members if not records[trial].result]:
        raise InputError(f"There are no finished weights for {some(unfinished)}. Run them, or choose one with --fold.")
    if bare := [trial.folder_name for trial in members if not (records[trial].folder / WEIGHTS).exists()]:
        raise InputError(
            f"The weights of these trials were deleted: {some(bare, 10)}. To train them again, delete those folders "
            f"from {study.trials}, and then: augsweep run {study.root}"
        )
    return choice, members


def write_model(folder: Path, study: Study, matrix: Matrix, members: dict[Trial, Record]) -> None:
    names = {trial: f"fold-{trial.fold}.safetensors" for trial in members}
    for trial, record in members.items():
        shutil.copyfile(record.folder / WEIGHTS, folder / names[trial])
    trained_on = [result.hardware for result in results_of(members).values()]
    spec, recipe = matrix.models[next(iter(members)).model], matrix.recipe
    cpu_bf16 = any(hardware.precision == "bf16" and not hardware.gpu for hardware in trained_on)
    if recipe.is_frozen:
        _write_encoder(folder / _ENCODER, study, spec)
        cpu_bf16 = bool(study.stamp().cpu_bf16) and spec.wants_cpu_bf16(recipe)
    kept = KeptModel(
        folder=folder,
        spec=spec,
        classes=matrix.classes,
        members=list(names.values()),
        bits=matrix.dataset.bits,
        precision=recipe.precision,
        cpu_bf16=cpu_bf16,
        encoder=_ENCODER if recipe.is_frozen else None,
        normalise=matrix.normalisation(next(iter(members))),
        positive=matrix.positive,
        metric=matrix.scoring.metric,
        label_names=matrix.settings.data.label_names,
    )
    kept.save()
    kept.remember_study(read_parquet(study.images_file)["content"])
    add_pyfunc_flavor(kept)


def _write_encoder(file: Path, study: Study, spec: ModelSpec) -> None:
    if not (weights := starting_weights(study, spec)):
        with borrowing_torch():
            save_tensors(snapshot(frozen_model(spec, None).state_dict()), file)
    elif weights.exists():
        shutil.copyfile(weights, file)
    else:
        raise InputError(
            f"The weights of {spec.name} are gone from the study. To fetch them: augsweep plan {study.root}"
        )
