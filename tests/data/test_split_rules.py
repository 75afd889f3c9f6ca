import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augsweep.data.controls import EVERY_STRATEGY
from augsweep.data.errors import InputError
from augsweep.data.splitting.leaks import leak_of
from augsweep.data.splitting.split_rules import Budget, SplitRule, within_budget
from augsweep.data.splitting.splits import stored_deals, stored_with_views
from augsweep.data.strategies import STRATEGIES
from helpers import dataset_of

DATASET = dataset_of(np.arange(90) % 3, np.arange(90) // 6)


def pairs(samples):
    return sorted(zip(samples.images.tolist(), samples.views.tolist(), strict=True))


def rules(folder, views, seed=0):
    [(file, deal)] = stored_deals(Path(folder), DATASET, 5, 1, seed, True).items()
    file = stored_with_views(file, deal, DATASET, views)
    return lambda letter, fold=2: SplitRule(file, EVERY_STRATEGY[letter], fold, by_unit=True)


@given(st.integers(2, 20), st.integers(0, 5))
def test_any_number_of_views_keeps_the_leaks_and_the_test_samples(views, seed):
    with tempfile.TemporaryDirectory() as folder:
        own, papers = rules(folder, views, seed), rules(folder, 8, seed)
        for letter, strategy in STRATEGIES.items():
            (train, validation, test), counts = own(letter).proved(DATASET)
            assert leak_of(counts) == strategy.leak
            assert train.views.max() + 1 == (views if strategy.augments_training else 1)
            assert validation.views.max() < (views if strategy.augments_validation else 1)
            assert (pairs(test) == pairs(papers("B").split(DATASET)[2])) == (letter != "F")
        tested_by_f = sorted(pair for fold in range(1, 6) for pair in pairs(own("F", fold).split(DATASET)[2]))
        assert tested_by_f == [(image, view) for image in range(90) for view in range(views)]


def test_each_control_changes_one_thing(tmp_path):
    rule = rules(tmp_path, 8)
    (c, _), (e, of_e) = rule("C").proved(DATASET), rule("E").proved(DATASET)
    (train, *rest), counts = rule("C-duplicates").proved(DATASET)
    assert train.images.tolist() == c[0].images.tolist() and not train.views.any()
    assert list(map(pairs, rest)) == list(map(pairs, c[1:])) and counts["train_samples"] == len(c[0])
    (train, validation, test), counts = rule("C-more-images").proved(DATASET)
    assert (len(train), len(validation), pairs(test)) == (len(c[0]), 0, pairs(e[2]))
    assert counts["train_images"] == of_e["train_images"] == 72 and leak_of(counts) == "none"
    assert len({rule(letter).digest(DATASET) for letter in ("C", "E", "C-duplicates", "C-more-images")}) == 4


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.integers(0, 2**60), st.sampled_from([1, 8, 500]))
def test_budgets_are_nested_stratified_and_filled_to_one_total(sizes, seed, views):
    dataset, smaller = dataset_of(np.repeat(np.arange(len(sizes)), sizes)), set()
    for images in range(len(sizes), sum(sizes) + 1, 7):
        found = within_budget(dataset, np.arange(sum(sizes)), Budget(images, 500, views, seed))
        chosen, uses = np.unique(found.images, return_counts=True)
        assert len(found) == 500 and len(chosen) == images and smaller < set(chosen) and np.ptp(uses) <= 1
        assert len(set(pairs(found))) == min(500, images * views) and set(found.images[found.views == 0]) == set(chosen)
        held = np.bincount(dataset.labels[chosen], minlength=len(sizes))
        assert held.min() >= 1 and np.abs(held - images * np.array(sizes) / sum(sizes)).max() < len(sizes)
        smaller = set(chosen)


@pytest.mark.parametrize("images", [2, 55])
def test_a_budget_that_the_data_cannot_fill_is_refused(images):
    with pytest.raises(InputError, match=f"{images} must lie between the 3 classes and the 54 images"):
        within_budget(DATASET, np.arange(54), Budget(images, 100, 8, 0))
