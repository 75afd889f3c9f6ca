"""The external test set: loading it, and having finished trials score it."""

from dataclasses import replace

from ...data.dataset import Dataset, load_dataset
from ...data.errors import InputError, concerning, counted, nearest, refuse, some
from ...data.parallel import Track
from ...data.reading.listing import Source
from ..config.settings import DataSettings, existing_path
from ..store.study import Study
from .relatives import known_to_study


def load_external(
    study: Study, data: DataSettings, source: Source, dataset: Dataset, sizes: list[int], notes: list[str], track: Track
) -> Dataset:
    """Read like the study's own images, but without those that the study has too."""
    assert data.external
    own_notes: list[str] = []
    with concerning("data.external"):
        source = replace(
            source, images=existing_path(study.root, data.external), group=data.external_group, fold_column=""
        )
        external = load_dataset(source, study.cache, sizes, own_notes, track, name="external")
        refuse(
            f"the class {name!r} is not one of the study's.{nearest(name, dataset.classes)}"
            for name in external.classes
            if name not in dataset.classes
        )
    images = external.images
    if (known := known_to_study(study, data, dataset, external, track)).all():
        raise InputError("data.external: every image is also in the study, so it is no external test.")
    if known.any():
        own_notes.append(
            f"Left out {counted(int(known.sum()), 'image')} with a copy in the study: {some(images['path'][known])}."
        )
        images = images[~known].reset_index(drop=True)
    if not external.has_groups:
        own_notes.append(
            "It has no groups, so its intervals count each image as a patient. data.external_group sets them."
        )
    elif dataset.has_groups and (shared := sorted(set(images["unit"]) & set(dataset.images["unit"]))):
        own_notes.append(
            f"The study has groups of the same names; if they are the same patients, it leaks: {some(shared)}."
        )
    notes += [f"External set: {note}" for note in own_notes]
    return replace(external, images=images)
