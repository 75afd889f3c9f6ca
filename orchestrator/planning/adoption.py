"""Making a plan's matrix the study's current one. Nothing is trained here."""

from collections.abc import Callable
from pathlib import Path

from ...data.errors import InputError, counted
from ...data.files import remove_leftovers
from ...data.splitting.leaks import leak_of
from ...training.lease import Lease
from ..store.feature_files import absorb_leftovers, feature_cache
from ..store.matrix import Matrix
from ..store.parquet import read_predictions, write_parquet, write_predictions, write_samples
from ..store.records import Record, Result, results_of
from ..store.results import write_results
from ..store.shelving import describe_change, displaced, shelve
from ..store.trials import PREDICTIONS, RESULT, SAMPLES, Trial
from .planner import Plan


def adopt(plan: Plan, say: Callable[[str], None], *, may_set_aside: bool) -> dict[Trial, Record]:
    """Set aside the trials that the plan has no place for, store its tables, and return its trials' records."""
    study, matrix, inputs = plan.study, plan.matrix, plan.inputs
    Lease.revoke_all(study.leases)  # first, in case workers outlived their driver
    for folder in (study.root, study.cache, study.models, study.splits):
        remove_leftovers(folder)
    for spec in matrix.models.values():
        absorb_leftovers(feature_cache(study, spec, matrix.recipe.precision))
    leaving = displaced(study, matrix)
    if change := describe_change(Matrix.load(study), matrix, leaving):
        if not may_set_aside:
            raise InputError(
                f"{change.in_prospect} Run again with --yes to go on; their results are kept in set-aside/."
            )
        say(change.as_done)
    study.results_file.unlink(missing_ok=True)  # it must never show another matrix's runs
    if returned := shelve(study, matrix, leaving):
        say(f"{counted(returned, 'trial')} came back from set-aside/.")
    study.keep_stamp()
    write_parquet(inputs.dataset.with_manifest_columns(), study.images_file)
    if inputs.external:
        write_parquet(inputs.external.with_manifest_columns(), study.external_file)
    matrix.save(study)
    records = matrix.records(study)
    for trial, result in results_of(records).items():
        if result.names != matrix.dataset.names:
            _rename_in_tables(plan, trial, records[trial].folder, result)
            records[trial] = matrix.record(study, trial)
    write_results(study, matrix, records)
    return records


def _rename_in_tables(plan: Plan, trial: Trial, folder: Path, result: Result) -> None:
    """Bring a finished trial's tables up to date after files or groups were renamed."""
    dataset = plan.inputs.dataset
    split, counts = plan.trials[trial].rule.proved(dataset)
    logits = read_predictions([folder / PREDICTIONS], dataset.classes).filter(regex="^logit_").to_numpy()
    # While the tables change, the result vouches for no size, so a crash here doesn't make it look damaged.
    sizes = {name: size for name, size in result.file_bytes.items() if name not in (SAMPLES, PREDICTIONS)}
    result.model_copy(update={"file_bytes": sizes}).write(folder / RESULT)
    write_samples(folder, folder, trial, dataset, split)
    write_predictions(folder, folder, trial, dataset, split.test, logits)
    sizes |= {name: (folder / name).stat().st_size for name in (SAMPLES, PREDICTIONS)}
    renamed = {"names": plan.matrix.dataset.names, "counts": counts, "leak": leak_of(counts), "file_bytes": sizes}
    result.model_copy(update=renamed).write(folder / RESULT)
