import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from augsweep.data.dataset import Dataset
from augsweep.data.errors import InputError
from augsweep.data.samples import Samples
from augsweep.data.splitting.folds import partition
from augsweep.data.splitting.leaks import LeakError, count_shared, leak_of, prove
from augsweep.data.splitting.splits import make_deal, missing_classes, stored_deals
from augsweep.data.strategies import STRATEGIES, TEST, TRAIN, VALIDATION
from helpers import dataset_of

seeds = st.integers(0, 2**32)
fold_counts = st.integers(2, 7)


@st.composite
def grouped(draw):
    """Lopsided units and classes, with three units or more for each class."""
    rng = np.random.default_rng(draw(seeds))
    classes, units = draw(st.integers(2, 5)), draw(st.integers(8, 40))
    counts = rng.geometric(0.3, (units, classes)) * (rng.random((units, classes)) < draw(st.floats(0.15, 1)))
    counts[np.arange(units), rng.integers(classes, size=units)] += 1
    assume(((counts > 0).sum(axis=0) >= 3).all())
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    return dataset_of(cells % classes, cells // classes)


def pairs(samples):
    return set(zip(samples.images.tolist(), samples.views.tolist(), strict=True))


def splits(dataset, deal, fold):
    return {letter: deal.split(dataset, strategy, fold) for letter, strategy in STRATEGIES.items()}


@given(grouped(), fold_counts, seeds)
def test_clean_parts_keep_units_whole_and_train_on_every_class(dataset, folds, seed):
    deal = make_deal(dataset, folds, seed, by_unit=True)
    assert ((deal.image_parts == TEST).sum(axis=0) == 1).all()
    for fold in range(1, folds + 1):
        for letter, split in splits(dataset, deal, fold).items():
            train, validation, test = (set(dataset.units[part.images]) for part in split)
            assert validation and test
            assert set(dataset.labels[split[0].images]) == set(dataset.labels)
            assert letter == "F" or not test & (train | validation)
            assert letter in "EF" or not train & validation
            prove(dataset, split, STRATEGIES[letter], by_unit=True)


@given(grouped(), fold_counts, seeds)
def test_strategies_differ_only_in_where_views_go(dataset, folds, seed):
    deal, tested_by_f = make_deal(dataset, folds, seed, by_unit=True), []
    for fold in range(1, folds + 1):
        by = {letter: [pairs(part) for part in split] for letter, split in splits(dataset, deal, fold).items()}
        train, validation, test = by["B"]
        all_train, all_validation, all_test = ({(i, v) for i, _ in part for v in range(8)} for part in by["B"])
        assert {view for _, view in train | validation} == {0} and test == all_test
        assert by["A"] == [train, all_validation, test]
        assert by["C"] == [all_train, validation, test]
        assert by["D"] == [all_train, all_validation, test]
        assert by["E"][2] == test and by["E"][0] | by["E"][1] == all_train | all_validation
        assert len(by["E"][0]) == 3 * len(by["E"][1])
        assert sum(map(len, by["F"])) == len(set().union(*by["F"])) == 8 * len(dataset.labels)
        tested_by_f += by["F"][2]
    assert len(tested_by_f) == len(set(tested_by_f)) == 8 * len(dataset.labels)


@given(st.lists(st.integers(30, 90), min_size=2, max_size=5), fold_counts, seeds)
def test_single_images_are_stratified(sizes, folds, seed):
    dataset = dataset_of(np.repeat(np.arange(len(sizes)), sizes))
    deal = make_deal(dataset, folds, seed, by_unit=True)
    for fold in range(1, folds + 1):
        for letter, views in (("B", 1), ("F", 8)):
            _, validation, test = deal.split(dataset, STRATEGIES[letter], fold)
            tested = np.bincount(dataset.labels[test.images]) * views / 8
            assert (np.abs(tested - np.array(sizes) * views / folds) < 1).all()
            rest = np.array(sizes) * views * (1 - 1 / folds)
            assert (np.abs(np.bincount(dataset.labels[validation.images]) - rest / 4) <= 2).all()


def test_ninety_uneven_patients_are_stratified():
    rng = np.random.default_rng(0)
    units = np.repeat(np.arange(90), rng.lognormal(3, 0.7, 90).astype(int) + 1)
    dataset = dataset_of(units % 2, units)
    parts = make_deal(dataset, 5, 0, by_unit=True).image_parts
    for part, share in ((TRAIN, 0.6), (VALIDATION, 0.2), (TEST, 0.2)):
        for label in (0, 1):
            assert (parts[:, dataset.labels == label] == part).mean(axis=1) == pytest.approx(share, abs=0.02)


@given(st.integers(5, 30), seeds)
def test_each_unit_validates_once_in_five_folds(units, seed):
    sizes = 2 * np.random.default_rng(seed).integers(1, 30, units)
    dataset = dataset_of(np.arange(sizes.sum()) % 2, np.repeat(np.arange(units), sizes))
    assert ((make_deal(dataset, 5, seed, by_unit=True).image_parts == VALIDATION).sum(axis=0) == 1).all()


@pytest.fixture
def six_patients():
    units = np.repeat(np.arange(6), [48, 44, 98, 114, 72, 164])
    return dataset_of(np.arange(len(units)) % 2, units)


def test_seeds_and_repeats_give_other_folds(six_patients, tmp_path):
    assert len({partition(make_deal(six_patients, 5, seed, True).image_parts) for seed in range(20)}) >= 5
    deals = stored_deals(tmp_path, six_patients, 5, repeats=8, seed=0, by_unit=True).values()
    assert len({partition(deal.image_parts) for deal in deals}) == 8


def test_repeats_that_could_only_be_alike_are_refused(tmp_path):
    with pytest.raises(InputError, match="repeats would be alike"):
        stored_deals(tmp_path, dataset_of(np.arange(20) % 2, np.arange(20) // 4), 5, 2, 0, True)


@given(seeds)
def test_classes_held_by_two_units_stay_in_training(seed):
    # Every two of the first four units hold a class of their own, so no ring order keeps them all apart.
    holders = [(a, b) for a in range(4) for b in range(a)] + [(4, 5)]
    labels, units = np.repeat(np.arange(len(holders)), 2), np.ravel(holders)
    dataset = dataset_of([*labels, 0], [*units, 6])
    deal = make_deal(dataset, 5, seed, by_unit=True)
    assert all(len(set(dataset.labels[fold == TRAIN])) == len(holders) for fold in deal.image_parts)
    assert (deal.image_parts == VALIDATION).any(axis=1).all()
    assert any("test part has no" in gap for gap in missing_classes(dataset, deal))


@pytest.mark.parametrize(
    ("labels", "units", "message"),
    [
        ([0, 1] * 4, [0, 0, 1, 1, 2, 2, 3, 3], "5 folds need at least 5 units"),
        ([0, 0, 0, 0, 0, 1, 1], [0, 1, 2, 3, 4, 5, 5], "'c1' is in only one unit"),
    ],
)
def test_impossible_splits_are_refused_with_the_reason(labels, units, message):
    with pytest.raises(InputError, match=message):
        make_deal(dataset_of(labels, units), 5, 0, by_unit=True)


def test_a_manifests_folds_are_the_test_folds():
    folds = np.arange(48) // 4 % 3 + 1
    dataset = dataset_of(np.arange(48) % 2, np.arange(48) // 4, folds)
    for seed in range(3):
        assert ((make_deal(dataset, 3, seed, True).image_parts == TEST).argmax(axis=0) + 1 == folds).all()


def test_a_manifests_folds_may_cut_units_only_when_splitting_by_image():
    dataset = dataset_of(np.arange(48) % 2, np.arange(48) // 4, np.arange(48) % 3 + 1)
    with pytest.raises(InputError, match="cut through 12 units"):
        make_deal(dataset, 3, 0, by_unit=True)
    split = make_deal(dataset, 3, 0, by_unit=False).split(dataset, STRATEGIES["B"], 1)
    assert leak_of(prove(dataset, split, STRATEGIES["B"], by_unit=False)) == "test"


def test_stored_splits_survive_renaming_and_a_new_algorithm(six_patients, tmp_path, monkeypatch):
    def contents(dataset):
        [deal] = stored_deals(tmp_path, dataset, 5, 1, 0, True).values()
        return [
            (dataset.images["content"][part.images].tolist(), part.views.tolist(), deal.digest(dataset, strategy, 2))
            for strategy in STRATEGIES.values()
            for part in deal.split(dataset, strategy, 2)
        ]

    before = contents(six_patients)
    monkeypatch.delattr("augsweep.data.splitting.splits.make_deal")
    shuffled = six_patients.images.sample(frac=1, random_state=0, ignore_index=True)
    renamed = shuffled.assign(path=six_patients.images["path"], unit="new " + shuffled["unit"])
    assert contents(Dataset(renamed, True)) == before


def test_the_proof_counts_and_refuses_what_is_shared():
    dataset = dataset_of([0, 1, 0, 1], units=[0, 0, 1, 2])

    def split(*parts):
        return tuple(Samples(*np.array(part).T) for part in parts)

    same_unit = split([(0, 0)], [(2, 0)], [(1, 0)])
    same_image = split([(0, 0), (1, 0)], [(0, 1), (0, 2)], [(3, 0)])
    counts = count_shared(dataset, same_image)
    assert {key: n for key, n in counts.items() if n and key.startswith("shared")} == {
        "shared_train_validation_images": 1,
        "shared_train_validation_units": 1,
    }
    assert leak_of(prove(dataset, same_image, STRATEGIES["E"], by_unit=True)) == "validation"
    for bad, letter, message in (
        (same_unit, "C", "train and test parts share 1 units"),
        (same_unit, "E", "train and test parts share 1 units"),
        (same_image, "D", "train and validation parts share 1 images"),
        (split([(0, 0)], [(2, 0)], [(0, 0)]), "F", "share 1 samples"),
    ):
        with pytest.raises(LeakError, match=message):
            prove(dataset, bad, STRATEGIES[letter], by_unit=True)
