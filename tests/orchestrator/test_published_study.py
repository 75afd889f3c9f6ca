"""From a download to a study: what `init` works out, and what stays out of the folds."""

import re
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from augsweep.data.cache import PixelCache
from augsweep.orchestrator import InputError, export, init, plan, run
from augsweep.orchestrator.config.settings_file import read_settings
from helpers import cli, noise, planned, write_images, write_study, write_table


@pytest.fixture
def download(tmp_path):
    """10 patients with 4 images each. The test part has the last 2, and one image of the first."""
    rows = [
        {
            "image_id": f"IM{number}",
            "is_malignant": number % 2 == 0,
            "Patient No": number // 4,
            "Partition": "Test" if number == 0 else "test" if number >= 32 else "train",
            "name": f"secret-{number}",
        }
        for number in range(40)
    ]
    write_images(tmp_path / "download", [f"images/IM{number}.png" for number in range(40)])
    return write_table(tmp_path / "download/metadata.csv", rows).parent


def test_init_shows_and_writes_what_it_took_and_keeps_the_test_part_out(download, tmp_path):
    said = " ".join(cli("init", tmp_path / "study", "--images", download).stdout.split())
    for expected in ("the 'image_id' column", "malignant (20), not malignant (20)", "10 from the 'Patient No' column"):
        assert expected in said
    assert "Not used: 'name'" in said
    data = read_settings(tmp_path / "study/study.toml").data
    assert (data.path_column, data.label_column, data.group) == ("image_id", ("is_malignant",), ("Patient No",))

    found = planned(tmp_path / "study", download, **data.model_dump(exclude_defaults=True, exclude={"images"}))
    assert (len(found.inputs.dataset.images), set(found.inputs.external.images["unit"])) == (31, {"8", "9"})
    assert "without 1 image of 1 patient whom the study has too" in found.warnings[0]


def test_a_test_part_may_lack_its_patients_and_the_report_then_says_so(download, tmp_path, capsys):
    table = pd.read_csv(download / "metadata.csv")
    table["Patient No"] = table["Patient No"].where(table["Partition"] == "train")
    table.to_csv(download / "metadata.csv", index=False)
    assert read_settings(init(tmp_path / "study", download)).data.test_part == "test"
    assert "Look it over" in capsys.readouterr().out
    found = planned(tmp_path / "study", download, test_part="test")
    assert len(found.inputs.external.images) == 9
    assert any("patients of the external test set are unknown" in caution for caution in found.matrix.dataset.cautions)


def test_an_open_question_stays_open_in_the_settings(download, tmp_path, capsys):
    table = pd.read_csv(download / "metadata.csv")
    table.assign(slide=table.index % 2).to_csv(download / "metadata.csv", index=False)
    assert read_settings(init(tmp_path / "study", download)).data.group is None
    assert "Settle that in it" in capsys.readouterr().out
    with pytest.raises(InputError, match="start again for each patient"):
        planned(tmp_path / "study", download)


def test_a_pooled_test_part_is_owned_up_to_and_personal_columns_stay_in_the_study(download, tmp_path):
    study = write_study(tmp_path / "study", download, matrix={"strategies": ["B"]})
    run(study, quiet=True)
    for file in (study / "report/index.html", export(study, tmp_path / "model", quiet=True) / "README.md"):
        assert "own test part is pooled" in file.read_text()
    assert pd.read_parquet(study / "images.parquet").set_index("path")["name"]["images/IM7.png"] == "secret-7"
    shutil.copytree(tmp_path / "model", study / "model")
    for file in study.rglob("*.*"):
        if file.is_file() and file != study / "images.parquet":
            text = pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
            assert b"secret-" not in text, file


def test_patients_that_an_external_set_shares_are_left_out(tmp_path):
    paths = [f"{'ab'[n % 2]}/{n}.png" for n in range(36)]
    write_images(tmp_path, [f"{'ours' if n < 24 else 'theirs'}/{path}" for n, path in enumerate(paths)])
    write_table(tmp_path / "ours/m.csv", [{"path": paths[n], "patient": n // 4, "slide": n // 2} for n in range(24)])
    write_table(tmp_path / "theirs/m.csv", [{"path": paths[n], "Subject": f"{n // 4 - 1}.0"} for n in range(24, 36)])
    found = planned(tmp_path / "study", tmp_path / "ours", external="../theirs")
    assert set(found.inputs.external.images["unit"]) == {"6", "7"}  # which are slides of the study, but no patients
    assert "scored without 4 images" in found.matrix.dataset.cautions[0]
    apart = planned(tmp_path / "study", tmp_path / "ours", external="../theirs", external_shares_ids=False)
    assert len(apart.inputs.external.images) == 12


def test_the_studys_pattern_finds_the_external_sets_patients(tmp_path):
    ours, theirs = ([f"{'ab'[n % 2]}/K{n // 4}_{n}.png" for n in numbers] for numbers in (range(24), range(22, 28)))
    write_images(tmp_path, [f"ours/{path}" for path in ours] + [f"theirs/{path}" for path in theirs])
    found = planned(tmp_path / "study", tmp_path / "ours", external="../theirs", group=r"(K\d+)_")
    assert set(found.inputs.external.images["unit"]) == {"K6"}


def test_a_16_bit_external_set_is_scaled_like_the_study(tmp_path):
    def write(path, pixels):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(tmp_path / path, pixels.astype(np.uint16))

    for number in range(12):
        write(f"ours/{'ab'[number % 2]}/{number}.png", 16 * noise(number).astype(int))
    write("theirs/a/dark.png", np.full((12, 12, 3), 800))
    external = planned(tmp_path / "study", tmp_path / "ours", external="../theirs").inputs.external
    cache = PixelCache(tmp_path / "study/cache", 16)
    assert set(cache.pixels()[cache.rows_of(external.images["content"])].ravel()) == {50}


def test_each_fold_is_shown_and_a_meaningless_split_refused(tmp_path, capsys):
    def study(largest):
        paths = [f"{'ab'[n % 2]}/K{0 if n < largest else n // 2}_{n}.png" for n in range(100)]
        images = write_images(tmp_path / f"images{largest}", paths)
        return write_study(tmp_path / f"study{largest}", images, data={"group": r"(K\d+)_", "families": "off"})

    with pytest.raises(InputError, match=r"would train on only \d of the 100 images.*largest patient or slide has 92"):
        plan(study(92), quiet=True)
    plan(study(40))
    folds = re.findall(r"^\d +(\d+) \(\d+\) +(\d+) \(\d+\) +(\d+) \(", capsys.readouterr().out, re.MULTILINE)
    sizes = np.array(folds, int)
    assert sizes.sum(axis=1).tolist() == [100] * 3 and sizes[:, 2].max() >= 40
