"""Reading labelled images for an exported model, and leaving out those that it has seen."""

from dataclasses import replace
from pathlib import Path

from ...data.dataset import Dataset, load_parts
from ...data.dataset_summary import NO_PATIENTS
from ...data.errors import InputError, counted, nearest, refuse, some
from ...data.parallel import Track
from ...data.reading.cells import folded, per_value
from ...data.reading.source import Remarks, Source
from ...training.kept_model import KeptModel

_TINY = 8  # decoding at any size finds the images that can't be read


def unseen_images(kept: KeptModel, source: Source, scratch: Path, remarks: Remarks, track: Track) -> Dataset:
    sizes = [_TINY] if source.skip_unreadable else []
    dataset = load_parts(
        replace(source, site="", fold_column=""), scratch, sizes, remarks, track, least_bits=kept.bits
    ).dataset
    names = {folded(old): new for old, new in kept.label_names.items()}
    labels = per_value(
        dataset.images["label"], lambda label: label if label in kept.classes else names.get(folded(label), label)
    )
    dataset = replace(dataset, images=dataset.images.assign(label=labels))
    refuse(
        (
            f"The class {name!r} is not one of the model's, which are "
            f"{some(kept.classes, 12)}.{nearest(name, kept.classes)}"
        )
        for name in dataset.classes
        if name not in kept.classes
    )
    if not dataset.has_groups:
        remarks.cautions.append(NO_PATIENTS.replace("data.group", "--group"))
    if (seen := kept.study_contents()) is None:
        remarks.cautions.append(
            "Whether these images were in the model's study is unknown. Export it again to check that."
        )
        return dataset
    was_seen = dataset.images["content"].isin(seen)
    if was_seen.all():
        raise InputError(
            f"All {len(was_seen):,} images were in the model's study, so they can't test it. Its README.md has its "
            "cross-validated score on them."
        )
    found = "None of these files was in the model's study."
    if was_seen.any():
        found = (
            f"The model's study had {counted(int(was_seen.sum()), 'image')} of these, such as "
            f"{some(dataset.images['path'][was_seen], 2)}. They are left out, since the model has seen them."
        )
    limit = "Changed copies and shared patients are not looked for here; data.external in the study does that."
    (remarks.cautions if was_seen.any() else remarks.notes).append(f"{found} {limit}")
    return replace(dataset, images=dataset.images[~was_seen].reset_index(drop=True))
