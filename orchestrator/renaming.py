"""Bringing finished trials' tables up to date when files or groups were renamed. Nothing is trained again."""

from ..data.files import write_json
from ..data.leaks import leak_of, prove
from ..data.strategies import STRATEGIES
from .planning import Plan
from .trial_tables import read_predictions, write_predictions, write_samples
from .trials import PREDICTIONS, RESULT, SAMPLES, Record, Trial


def rename_in_tables(plan: Plan, trial: Trial, record: Record) -> None:
    dataset, folder, strategy = plan.dataset, record.folder, STRATEGIES[trial.strategy]
    split = plan.deals[trial.repeat - 1].split(dataset, strategy, trial.fold)
    counts = prove(dataset, split, strategy, plan.by_unit)
    logits = read_predictions([folder / PREDICTIONS], dataset.classes).filter(regex="^logit_").to_numpy()
    # While the tables change, the result vouches for no size, so a crash here doesn't make it look damaged.
    sizes = {name: size for name, size in record.facts["file_bytes"].items() if name not in (SAMPLES, PREDICTIONS)}
    write_json(folder / RESULT, record.facts | {"file_bytes": sizes})
    write_samples(folder, folder, trial, dataset, split)
    write_predictions(folder, folder, trial, dataset, split[2], logits)
    sizes |= {name: (folder / name).stat().st_size for name in (SAMPLES, PREDICTIONS)}
    renamed = {"names": plan.matrix.dataset["names"], "counts": counts, "leak": leak_of(counts), "file_bytes": sizes}
    write_json(folder / RESULT, record.facts | renamed)
