"""External test sets: loading them, and leaving out the patients and pictures that the study has too."""

from dataclasses import replace
from itertools import product

import pandas as pd

from ...data.dataset import Dataset, load_parts
from ...data.dataset_summary import EXTERNAL_SET, UNNAMED_SET
from ...data.errors import InputError, concerning, counted, nearest, refuse, some
from ...data.files import digest
from ...data.parallel import Track
from ...data.reading.cells import column_key, folded, per_value
from ...data.reading.groups import Grouping
from ...data.reading.names import GROUP
from ...data.reading.source import Remarks, Source
from ..config.settings import DataSettings, ExternalSettings, existing_path
from ..store.study import Study
from .relatives import known_to_study


def external_sets(
    study: Study,
    data: DataSettings,
    source: Source,
    dataset: Dataset,
    test_part: Dataset | None,
    sizes: list[int],
    remarks: Remarks,
    track: Track,
) -> Dataset | None:
    """Return all the external images as one data set. Where sets have names, each image's is in `EXTERNAL_SET`."""
    written = {UNNAMED_SET: ExternalSettings(images=data.external)} if isinstance(data.external, str) else data.external
    loaded = {data.test_part: ("data.test_part", test_part)} if data.test_part and test_part else {}
    for name, own in (written or {}).items():
        setting = "data.external" if isinstance(data.external, str) else f"data.external.{name}"
        if name in loaded:
            raise InputError(f"{setting}: data.test_part has that name already. Choose another.")
        with concerning(setting):
            loaded[name] = setting, _load(study, data, name, own, source, dataset.bits, sizes, remarks, track)
    has_names, kept = isinstance(data.external, dict) or len(loaded) > 1, {}
    for name, (setting, whole) in loaded.items():
        title = f"external test set {name!r}" if has_names else "external test set"
        if part := _independent_part(study, data, dataset, whole, setting, title, remarks, track):
            kept[name] = part
    return _joined(kept) if has_names and kept else next(iter(kept.values()), None)


def _joined(sets: dict[str, Dataset]) -> Dataset:
    """Put the sets' names before their paths, which may be the same in two of them."""
    images = [
        each.images.drop(columns="site", errors="ignore").assign(
            path=f"{name}/" + each.images["path"], **{EXTERNAL_SET: name}
        )
        for name, each in sets.items()
    ]
    cells = [each.cells.rename(index=lambda path, name=name: f"{name}/{path}") for name, each in sets.items()]
    has_groups = all(each.has_groups for each in sets.values())
    return Dataset(pd.concat(images, ignore_index=True), has_groups, cells=pd.concat(cells).fillna(""))


def _load(
    study: Study,
    data: DataSettings,
    name: str,
    written: ExternalSettings,
    source: Source,
    bits: int,
    sizes: list[int],
    remarks: Remarks,
    track: Track,
) -> Dataset:
    """Read it with the study's columns and patterns where they fit, and on the study's scale of brightness."""
    own, images = Remarks(), existing_path(study.root, written.images) if written.images else source.images
    group = data.external_group if written.group is None else written.group
    borrowed = Source(
        images,
        rows=written.rows,
        site="",
        find_manifest=source.find_manifest,
        path_column=source.path_column,
        label_column=source.label_column,
        label_names=source.label_names,
        exclude=source.exclude,
        group=source.group if group is None else group,
        fold_column="",
        skip_blank=source.skip_blank,
        skip_unreadable=source.skip_unreadable,
        is_borrowed=True,
        is_settled=source.is_settled,
    )
    if images.resolve() == source.images.resolve():
        borrowed = replace(borrowed, manifest=source.manifest, path=source.path, label_pattern=source.label_pattern)
    external = load_parts(
        borrowed, study.cache, sizes, own, track, name=f"external-{digest(name)}", least_bits=bits
    ).dataset
    fitting = {column_key(grouping.entry) for grouping in external.groupings}
    unfit = [entry for entry in group or () if column_key(entry) not in fitting]
    refuse(f"its group {entry} is not one of its columns, and matches none of its paths." for entry in unfit)
    remarks.notes += [f"External set{'' if name == UNNAMED_SET else f' {name!r}'}: {note}" for note in own.notes]
    if 8 < bits < external.bits:
        remarks.cautions.append(
            f"The external images have values of {external.bits} bits and the study's of {bits}, so they are "
            "scaled differently."
        )
    return external


def _independent_part(
    study: Study,
    data: DataSettings,
    dataset: Dataset,
    external: Dataset,
    setting: str,
    title: str,
    remarks: Remarks,
    track: Track,
) -> Dataset | None:
    """Leave out what the study has too, and say so. Returns None if nothing is left."""
    images = external.images
    refuse(
        f"{setting}: the class {name!r} is not one of the study's.{nearest(name, dataset.classes)}"
        for name in external.classes
        if name not in dataset.classes
    )
    is_copy = known_to_study(study, data, dataset, external, track)
    is_shared = _of_shared_patients(dataset, external) & ~is_copy if data.external_shares_ids else is_copy & False
    if is_copy.any():
        remarks.notes.append(f"These external images have a copy in the study: {some(images['path'][is_copy], 3)}.")
        remarks.cautions.append(
            f"The {title} is scored without {counted(int(is_copy.sum()), 'image')} with a copy in the study."
        )
    if is_shared.any():
        patients = images["unit"][is_shared].unique()
        remarks.notes.append(f"The study has these patients or slides of the external set too: {some(patients)}.")
        remarks.cautions.append(
            f"The {title} is scored without {counted(int(is_shared.sum()), 'image')} of "
            f"{counted(len(patients), 'patient')} whom the study has too. If those are other people with the same "
            "numbers, set data.external_shares_ids = false."
        )
    if dataset.has_groups and not external.has_groups:
        remarks.cautions.append(
            f"The patients of the {title} are unknown, so it may share some with the study, and its intervals "
            f"count each image as a patient.{' data.external_group names them.' if data.external else ''}"
        )
    if (is_copy | is_shared).all():
        remarks.cautions.append(f"That leaves no {title}.")
        return None
    return replace(external, images=images[~(is_copy | is_shared)].reset_index(drop=True))


def _of_shared_patients(dataset: Dataset, external: Dataset) -> pd.Series:
    """Tell which external images are in a unit that has one of the study's own group values."""
    is_named = pd.Series(False, external.images.index)
    for ours, theirs in product(dataset.groupings, external.groupings):
        if ours.names_patients and theirs.names_patients and _may_name_the_same(ours, theirs):
            known = set(map(folded, ours.values.unique())) - {""}
            is_named |= external.images["path"].map(per_value(theirs.values, folded).isin(known)).astype(bool)
    return is_named.groupby(external.images["unit"]).transform("any")


def _may_name_the_same(ours: Grouping, theirs: Grouping) -> bool:
    """Patient 5 is not slide 5, but a pattern or a `group` column may hold either."""
    return ours.kind == theirs.kind or not {ours.kind, theirs.kind}.isdisjoint({None, GROUP})
