"""Which features a frozen encoder still has to compute, in pieces that workers can take."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.dataset import Dataset
from ...data.errors import counted
from ...data.feature_cache import MISSING, sample_keys
from ...data.samples import Samples
from ...data.stain import Normalisation
from ...data.strategies import PARTS
from ...training.recipe import ModelSpec, Precision
from ..store.feature_files import feature_cache
from ..store.trials import Trial
from .inputs import Inputs
from .planner import Plan

_Wanted = tuple[Dataset, Augmentation | None, Normalisation, Samples]


@dataclass(frozen=True, eq=False)
class Piece:
    """Samples of one augmentation set, for one encoder."""

    model: str
    augmentation: Augmentation | None  # None for the paper's
    keys: np.ndarray  # in the feature cache
    image_keys: np.ndarray
    rows: np.ndarray  # in the pixel cache
    views: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, chosen: slice | np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[chosen] for name in ("keys", "image_keys", "rows", "views")}
        return replace(self, **arrays)

    def __str__(self) -> str:
        return f"Computing the features of {counted(len(self), 'view')} with {self.model}"


def missing_features(plan: Plan, trials: Collection[Trial], externally_scored: Collection[Trial]) -> list[Piece]:
    """Return a piece for each encoder and set, of all that these trials need and the cache lacks."""
    if not plan.matrix.recipe.is_frozen:
        return []
    inputs, pieces = plan.inputs, []
    for name, spec in plan.matrix.models.items():
        wanted: list[_Wanted] = list(_wanted(plan, [trial for trial in trials if trial.model == name]))
        if inputs.external:
            images = np.arange(len(inputs.external.labels))
            methods: set[Normalisation] = {plan.matrix.normalisation(t) for t in externally_scored if t.model == name}
            for method in methods:
                wanted.append((inputs.external, None, method, Samples(images, np.zeros_like(images))))
        taken = np.empty(0, np.uint64)  # sets share their originals, and may differ only in size
        for dataset, augmentation, method, samples in wanted:
            piece = uncached(inputs, spec, plan.matrix.recipe.precision, dataset, samples, augmentation, method)
            pieces.append(piece[~np.isin(piece.keys, taken)])
            taken = np.concatenate([taken, piece.keys])
    return [piece for piece in pieces if len(piece)]


def uncached(
    inputs: Inputs,
    spec: ModelSpec,
    precision: Precision,
    dataset: Dataset,
    samples: Samples,
    augmentation: Augmentation | None,
    method: Normalisation,
) -> Piece:
    """Return those of the samples that the cache lacks, each once."""
    image_keys = dataset.keys[samples.images]
    keys = sample_keys(image_keys, samples.views, augmentation, inputs.settings.matrix.seed, method)
    rows = PixelCache(inputs.study.cache, spec.image_size).rows_of(dataset.contents(method))
    piece = Piece(spec.name, augmentation, keys, image_keys, rows[samples.images], samples.views)
    piece = piece[np.unique(keys, return_index=True)[1]]
    piece = piece[feature_cache(inputs.study, spec, precision).rows_of(piece.keys) == MISSING]
    # Not in the files' order, or a class or patient could get one card's rounding and the next another's.
    return piece[np.lexsort((piece.views, piece.image_keys))]


def _wanted(plan: Plan, trials: list[Trial]) -> Iterator[_Wanted]:
    dataset = plan.inputs.dataset
    view_counts: dict[tuple[Augmentation | None, Normalisation], np.ndarray] = defaultdict(
        lambda: np.zeros(len(dataset.labels), int)
    )
    for planned in (plan.trials[trial] for trial in trials):
        for part, samples in zip(PARTS, planned.rule.split(dataset), strict=True):
            counts = view_counts[planned.set_of(part), plan.matrix.normalisation(planned.trial)]
            np.maximum.at(counts, samples.images, samples.views + 1)
            if part == "train" and (renewal := planned.renewal):
                np.maximum.at(counts, samples.images, renewal.view_count)
    for (augmentation, method), counts in view_counts.items():
        images = np.repeat(np.arange(len(counts)), counts)
        yield (
            dataset,
            augmentation,
            method,
            Samples(images, np.arange(len(images)) - (counts.cumsum() - counts)[images]),
        )
