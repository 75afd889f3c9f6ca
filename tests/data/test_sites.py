"""Finding sites, keeping them apart, and telling whether they give the label away."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from augsweep.analysis.stats.shortcuts import find_shortcuts, judge_cue
from augsweep.data.errors import InputError
from augsweep.data.parallel import silently
from augsweep.data.samples import Samples
from augsweep.data.splitting.leaks import LeakError, prove
from augsweep.data.splitting.site_folds import site_parts
from augsweep.data.splitting.splits import stored_site_deals
from augsweep.data.strategies import STRATEGIES, TEST, TRAIN, UNUSED, VALIDATION
from helpers import dataset_of, loaded, noise, why_refused, write_images, write_table


def with_column(folder, name, values, patient=lambda number: f"p{number // 2}"):
    rows = [
        {
            "path": f"{number}.png",
            "label": "ab"[number % 2],
            "patient": patient(number),
            name: values[number * len(values) // 16],
        }
        for number in range(16)
    ]
    return write_table(write_images(folder, [row["path"] for row in rows]) / "labels.csv", rows)


@pytest.mark.parametrize(
    "name",
    ["site", "Centre", "center_id", "Hospital Name", "institution", "LAB", "scanner_model", "tissue_source_site"],
)
def test_the_usual_names_are_recognised(tmp_path, name):
    assert loaded(with_column(tmp_path, name, ["Leeds", "York"]), finds_site=True).site_names == ["Leeds", "York"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("anatom_site_general", ["x", "y"]),
        ("body_site", ["x", "y"]),
        ("Tumor Site", ["x", "y"]),
        ("site_of_origin", ["x", "y"]),
        ("site", ["upper extremity", "Head/neck"]),
        ("center_x", ["1", "2"]),
        ("hospital", ["only"]),
    ],
)
def test_a_body_site_is_not_taken_for_one(tmp_path, name, values):
    assert loaded(with_column(tmp_path, name, values), finds_site=True).site_names == []


def test_tcga_barcodes_give_sites_from_paths_or_patients(tmp_path):
    def barcode(number):
        return f"TCGA-{('A2', '05')[number // 8]}-{1000 + number // 2}"

    folders = write_images(tmp_path / "a", [f"{'ab'[n % 2]}/{barcode(n)}-01Z_{n}.png" for n in range(16)])
    for images in (folders, with_column(tmp_path / "b", "stain", ["HE"], barcode)):
        assert loaded(images, finds_site=True).site_names == ["05", "A2"]


def test_sites_as_people_type_them_are_one_and_a_wrong_column_is_named(tmp_path):
    table = with_column(tmp_path, "lab", ["Leeds", "Leeds", "leeds ", "2", "2.0", "2", "NA", ""])
    assert loaded(table, site="Lab").site_names == ["(unknown)", "2", "Leeds"]
    assert "Did you mean 'lab'" in why_refused(table, site="labs")


def sited(seed, sites, spanning):
    rng = np.random.default_rng(seed)
    units = np.repeat(np.arange(4 * sites), rng.integers(2, 9, 4 * sites))
    site = np.where(rng.random(len(units)) < spanning, rng.integers(sites, size=len(units)), units % sites)
    dataset = dataset_of(np.arange(len(units)) % 2, units)
    return replace(dataset, images=dataset.images.assign(site=[f"s{each:02}" for each in site]))


@given(st.integers(0, 2**32), st.integers(2, 14), st.sampled_from([0, 0.03]))
def test_sites_and_patients_stay_apart(seed, sites, spanning):
    dataset = sited(seed, sites, spanning)
    parts = site_parts(dataset, 5, np.random.default_rng(seed))
    assert len(parts) == min(sites, 5) and ((parts == TEST).sum(axis=0) == 1).all()
    assert spanning or (parts != UNUSED).all()
    for own in parts:
        train, validation, test = (own == part for part in (TRAIN, VALIDATION, TEST))
        assert set(dataset.sites[test]).isdisjoint(dataset.sites[train | validation])
        units = [set(dataset.units[part]) for part in (train, validation, test)]
        assert all(units) and sum(map(len, units)) == len(set.union(*units))
        if sites <= 3 and not spanning:
            assert set(dataset.sites[validation]) <= set(dataset.sites[train])


def test_many_sites_give_even_folds_and_a_validation_site():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(20), 50)
    dataset = dataset_of((rng.random(1000) < np.linspace(0.05, 0.95, 20)[site]) * 1, np.arange(1000) // 5)
    dataset = replace(dataset, images=dataset.images.assign(site=site.astype(str)))
    for own in site_parts(dataset, 5, rng):
        assert dataset.labels[own == TEST].mean() == pytest.approx(dataset.labels.mean(), abs=0.08)
        assert set(site[own == VALIDATION]).isdisjoint(site[own == TRAIN])


def test_the_proof_holds_for_every_strategy_and_catches_a_site_that_crosses(tmp_path):
    dataset = sited(1, 3, 0.05)
    [deal] = stored_site_deals(tmp_path, dataset, 5, 1, 0).values()
    for strategy in STRATEGIES.values():
        counts = prove(dataset, deal.split(dataset, strategy, 1), strategy, by_unit=True, by_site=True)
        assert (counts["shared_train_test_sites"] == 0) == strategy.has_clean_test
    split = deal.split(dataset, STRATEGIES["B"], 1)
    is_moved = dataset.units[split.test.images] == dataset.units[split.test.images[0]]
    moved, kept = (Samples(split.test.images[side], split.test.views[side]) for side in (is_moved, ~is_moved))
    with pytest.raises(LeakError, match="share 1 sites"):
        prove(dataset, split._replace(train=moved, test=kept), STRATEGIES["B"], by_unit=True, by_site=True)


def test_patients_who_are_at_every_site_are_refused_with_the_cause():
    dataset = dataset_of(np.arange(24) // 2 % 2, np.arange(24) // 4)
    dataset = replace(dataset, images=dataset.images.assign(site=["x", "y"] * 12))
    with pytest.raises(InputError, match="have images at the other sites too"):
        site_parts(dataset, 5, np.random.default_rng(0))


def test_shuffled_sites_seldom_raise_the_alarm_and_confounded_ones_do():
    units = np.arange(400) // 10
    labels, rng = units % 2, np.random.default_rng(0)
    assert sum(judge_cue("site", rng.integers(3, size=40)[units], labels, units).is_strong for _ in range(100)) <= 3
    assert judge_cue("site", np.where(units < 36, labels, 1 - labels), labels, units).is_strong


@pytest.mark.parametrize(
    ("cue", "save"),
    [
        ("mean colour", lambda pixels, label, file: Image.fromarray(pixels // (1 + label)).save(file, "PNG")),
        ("image size", lambda pixels, label, file: Image.fromarray(pixels[label:]).save(file, "PNG")),
        ("file type", lambda pixels, label, file: Image.fromarray(pixels).save(file, ("PNG", "TIFF")[label])),
        (
            "JPEG quality",
            lambda pixels, label, file: Image.fromarray(pixels).save(file, "JPEG", quality=90 - 5 * label),
        ),
    ],
)
def test_each_planted_shortcut_is_found_and_no_other(tmp_path, cue, save):
    labels, files = np.arange(80) % 2, [tmp_path / f"{number}.png" for number in range(80)]
    for number, file in enumerate(files):
        save(noise(number, 16), int(labels[number]), file)
    found = find_shortcuts(files, labels, np.arange(80) // 4, None, 8, silently)
    assert [each.cue for each in found if each.is_strong] == [cue]
