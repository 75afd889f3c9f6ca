"""Bringing finished trials' tables up to date when files or groups were renamed. Nothing is trained again."""

from ...data.files import write_json
from ...data.splitting.leaks import leak_of
from ..store.parquet import read_predictions, write_predictions, write_samples
from ..store.trials import PREDICTIONS, RESULT, SAMPLES, Record, Trial
from .planner import Plan


def rename_in_tables(plan: Plan, trial: Trial, record: Record) -> None:
    dataset, folder = plan.dataset, record.folder
    split, counts = plan.rules[trial].proved(dataset)
    logits = read_predictions([folder / PREDICTIONS], dataset.classes).filter(regex="^logit_").to_numpy()
    # While the tables change, the result vouches for no size, so a crash here doesn't make it look damaged.
    sizes = {name: size for name, size in record.facts["file_bytes"].items() if name not in (SAMPLES, PREDICTIONS)}
    write_json(folder / RESULT, record.facts | {"file_bytes": sizes})
    write_samples(folder, folder, trial, dataset, split)
    write_predictions(folder, folder, trial, dataset, split[2], logits)
    sizes |= {name: (folder / name).stat().st_size for name in (SAMPLES, PREDICTIONS)}
    renamed = {"names": plan.matrix.dataset["names"], "counts": counts, "leak": leak_of(counts), "file_bytes": sizes}
    write_json(folder / RESULT, record.facts | renamed)
