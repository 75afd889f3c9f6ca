"""The paired test of one difference.

Its variance has two parts. That of having these patients rather than others comes from a jackknife over units, and
repeats narrow it little. That of training is how much more the folds differ than their patients explain, and each
repeat draws it anew.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from .intervals import jackknife, mean_from_sums, sums_and_sizes
from .marks import Marks, Sheet
from .metrics import Scoring

_NOTHING = 1e-6  # marks are single precision


@dataclass(frozen=True)
class Question:
    """A strategy's score minus a reference's, on the samples that both tested, over the models that both have."""

    strategy: str
    reference: str
    question: str
    marks: Mapping[str, Marks]  # by model
    reference_marks: Mapping[str, Marks]
    own_folds: bool = False  # the two were split apart: the reference's folds are used, and its own add variance
    all_views: bool = False  # else only the originals count
    weight: float = 1.0  # its share of the chance of a false alarm, among the questions that are asked with it

    @property
    def models(self) -> list[str]:
        return [model for model in self.marks if model in self.reference_marks]

    @property
    def scoring(self) -> Scoring:
        return self.marks[self.models[0]].scoring

    @property
    def sheets(self) -> list[tuple[Sheet, Sheet]]:
        pairs = [(self.marks[model], self.reference_marks[model]) for model in self.models]
        return [
            (own.augmented, other.augmented) if self.all_views else (own.original, other.original)
            for own, other in pairs
        ]

    @property
    def can_be_answered(self) -> bool:
        return any(np.logical_and(own.fold, other.fold).any() for own, other in self.sheets)


class Difference(NamedTuple):
    difference: float
    low: float
    high: float
    p: float
    folds: int


@dataclass(frozen=True)
class Gap:
    """A difference, with the parts of its variance. Those of training are as one repeat would have them."""

    difference: float
    is_identical: bool
    by_unit: float  # with all the repeats together
    by_unit_in_one_repeat: float
    by_training: float  # it may come out below zero
    by_own_folds: float
    units: int
    folds: int
    repeats: int
    borrowing: int = 1  # how many times its own degrees of freedom it has, by pooling with other strategies

    def pooled_with(self, by_training: float) -> Self:
        """Double the degrees of freedom. Taking the larger variance keeps that safe if this pair is the noisiest."""
        return replace(self, by_training=max(self.by_training, by_training), borrowing=2)

    def with_repeats(self, repeats: int) -> Self:
        """Foresee it with more repeats. How much of the units' part they remove shows only from the second on."""
        if self.repeats == 1:
            return replace(self, repeats=repeats)
        removable = max(0.0, self.by_unit_in_one_repeat - self.by_unit) / (1 - 1 / self.repeats)
        by_unit = max(0.0, self.by_unit - removable * (1 / self.repeats - 1 / repeats))
        return replace(self, repeats=repeats, by_unit=by_unit)

    def with_patients(self, times: float) -> Self:
        """Foresee it with more patients, who are taken to leave the noise of training as it is."""
        smaller = {name: getattr(self, name) / times for name in ("by_unit", "by_unit_in_one_repeat", "by_own_folds")}
        return replace(self, **smaller, units=round(times * self.units))

    def tested(self) -> Difference:
        own_degrees = self.repeats * (self.folds - 1)
        degrees = min(self.borrowing * own_degrees, max(self.units, self.folds) - 1)
        shared, apart = self.by_unit + max(0.0, self.by_training) / self.repeats, self.by_own_folds / self.repeats
        if apart and degrees:  # Satterthwaite's rule for a sum of two estimates
            degrees = (shared + apart) ** 2 / (shared**2 / degrees + apart**2 / own_degrees)
        return t_test(self.difference, shared + apart, self.folds, degrees)


def t_test(difference: float, variance: float, folds: int, degrees: float | None = None) -> Difference:
    if folds < 2:
        return Difference(difference, np.nan, np.nan, np.nan, folds)
    degrees, error = degrees or folds - 1, variance**0.5
    margin = float(stdtrit(degrees, 0.975)) * error
    p = 2 * float(stdtr(degrees, -abs(difference) / error)) if error > 1e-12 else float(abs(difference) < 1e-12)
    return Difference(difference, difference - margin, difference + margin, p, folds)


class _Paired(NamedTuple):
    """The samples that both sides of a question tested."""

    round: np.ndarray
    unit: np.ndarray
    fold: np.ndarray  # the reference's
    own_fold: np.ndarray
    own: np.ndarray
    reference: np.ndarray


def measure(asked: Question, units: np.ndarray) -> Gap:
    pairs = [_paired(own, reference, units) for own, reference in asked.sheets]
    paired = _Paired(*(np.concatenate(column) for column in zip(*pairs, strict=True)))
    rounds_per_repeat = asked.marks[asked.models[0]].rounds_per_repeat
    gain, repeat = paired.own.astype(float) - paired.reference, paired.round // rounds_per_repeat
    gain[abs(gain) < _NOTHING] = 0
    of_repeats = [repeat == number for number in np.flatnonzero(np.bincount(repeat))]
    fold_counts = [len(sums_and_sizes(gain[rows], paired.fold[rows])) for rows in of_repeats]
    # A repeat that has only begun says nothing of training yet.
    whole = [rows for rows, count in zip(of_repeats, fold_counts, strict=True) if count == max(fold_counts)]

    def in_one_repeat(values: np.ndarray, groups: np.ndarray) -> float:
        return float(np.mean([variance_of_mean(values[rows], groups[rows]) for rows in whole]))

    by_unit, by_fold = in_one_repeat(gain, paired.unit), in_one_repeat(gain, paired.fold)
    return Gap(
        difference=float(gain.mean()),
        is_identical=not gain.any(),
        by_unit=variance_of_mean(gain, paired.unit),
        by_unit_in_one_repeat=by_unit,
        by_training=by_fold if rounds_per_repeat > 1 else by_fold - by_unit,  # on an external set, folds share patients
        by_own_folds=in_one_repeat(paired.own, paired.own_fold) if asked.own_folds else 0.0,
        units=int(np.count_nonzero(np.bincount(paired.unit))),
        folds=max(fold_counts),
        repeats=len(whole),
    )


def variance_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the delete-one-group jackknife variance of the values' mean."""
    sums = sums_and_sizes(values, groups)
    return jackknife(mean_from_sums(sums.sum(axis=0) - sums))


def _paired(own: Sheet, reference: Sheet, units: np.ndarray) -> _Paired:
    both = np.nonzero(np.logical_and(own.fold, reference.fold))
    round_, image, _ = both
    return _Paired(round_, units[image], reference.fold[both], own.fold[both], own.values[both], reference.values[both])
