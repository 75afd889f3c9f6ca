"""Out-of-fold predictions as arrays."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...data.strategies import VIEWS


@dataclass(frozen=True)
class Cases:
    """A (strategy, model)'s test samples over its folds and repeats. Images, labels and units are numbered."""

    image: np.ndarray
    view: np.ndarray
    label: np.ndarray
    unit: np.ndarray
    repeat: np.ndarray
    fold: np.ndarray
    logits: np.ndarray

    @classmethod
    def from_table(cls, predictions: pd.DataFrame, images: pd.DataFrame, classes: list[str]) -> Self:
        """`images` has each path's label and unit."""
        paths = predictions["path"].astype("category").cat
        image = pd.Index(images["path"]).get_indexer(paths.categories)[paths.codes]
        if (image < 0).any():
            raise ValueError("The predictions name images that the study doesn't have.")
        view, repeat, fold = (predictions[name].to_numpy(np.int64) for name in ("view", "repeat", "fold"))
        label, unit = pd.Index(classes).get_indexer(pd.Index(images["label"])), pd.factorize(images["unit"])[0]
        logits = predictions[[f"logit_{name}" for name in classes]].to_numpy()
        return cls(image, view, label[image], unit[image], repeat, fold, logits)

    def __len__(self) -> int:
        return len(self.image)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.logits.argmax(axis=1)

    @cached_property
    def right(self) -> np.ndarray:
        return self.predicted == self.label

    @cached_property
    def trials(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each case's trial, numbered from 0, and each trial's repeat."""
        return number_trials(self.repeat, self.fold)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return softmax(self.logits.astype(np.float64), axis=1)

    def by_whole_unit(self) -> Self:
        """Make one case of each unit whose images have one label, in each repeat, from its mean probabilities."""
        has_one_label = pd.Series(self.label).groupby(self.unit).transform("nunique").to_numpy() == 1
        own = self.where(has_one_label)
        keys = own.repeat * (self.unit.max() + 1) + own.unit
        first = own.where(np.unique(keys, return_index=True)[1])
        means = pd.DataFrame(own.probabilities).groupby(keys).mean().to_numpy()
        is_dealt_apart = (pd.Series(own.fold).groupby(keys).nunique() > 1).any()
        fold = np.ones_like(first.fold) if is_dealt_apart else first.fold  # then no one fold's model has called it
        return replace(first, fold=fold, image=first.unit, logits=np.log(means.clip(1e-300)))

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(**{each.name: getattr(self, each.name)[chosen] for each in fields(self)})

    def test_set(self, name: str) -> Self:
        return self.where(self.view == 0) if name == "original" else self

    def with_tta(self) -> Self:
        """Make one case of each image, with the mean of its views' logits. The trials must test whole images."""
        by_image = self.where(np.lexsort((self.view, self.image, self.repeat)))
        return replace(
            by_image.test_set("original"), logits=by_image.logits.reshape(-1, VIEWS, self.logits.shape[1]).mean(axis=1)
        )


def number_trials(repeat: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the (repeat, fold) pairs that occur, from 0. Returns each case's number, and each number's repeat."""
    span = int(fold.max()) + 1
    keys = repeat * span + fold
    is_present = np.bincount(keys) > 0
    return (np.cumsum(is_present) - 1)[keys], np.flatnonzero(is_present) // span


def distinct(numbers: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))
