import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from make_images import write_digits
from safetensors.torch import save_file

from augsweep.data.splitting.splits import make_deal
from augsweep.data.strategies import TEST
from augsweep.orchestrator import InputError, screen
from augsweep.orchestrator.config.settings_file import read_settings
from augsweep.orchestrator.reporting.gathering import gather, load_finished
from augsweep.orchestrator.screening.sampling import draw_rounds, pool_of, suggested_set
from augsweep.orchestrator.store.study import Study
from augsweep.training.models import construct, describe
from helpers import dataset_of, write_images, write_study

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "mirrored", "published"),
    [
        ("digits", 0, {"shift": -0.032, "flip": -0.042, "half_turn": -0.096, "duplicate": 0.003}),
        ("digits-mirrored", 0.5, {"shift": -0.043, "flip": 0.091, "half_turn": -0.111}),
    ],
)
def test_the_digits_agree_with_the_published_demonstration(tmp_path, capsys, name, mirrored, published):
    write_digits(tmp_path / "images" / name, mirrored)
    (study := tmp_path / name).mkdir()
    file = Path(shutil.copy(EXAMPLES / name / "study.toml", study))
    found, output = screen(study, train_images=100), capsys.readouterr().out
    rows = found.table.set_index("transform")
    for transform, change in published.items():
        assert rows["change"][transform] == pytest.approx(change, abs=0.005 + 0.55 * abs(change))
        assert rows["verdict"][transform] == ("" if transform == "duplicate" else "helps" if change > 0 else "harms")
    assert rows["confuses"]["half_turn"].startswith("6 and 9")
    assert "linear model on pixels" in output and "saw the test images of every fold but the first" in output
    assert pd.read_csv(study / "screen/screen.csv")["change"].tolist() == pytest.approx(rows["change"].tolist())
    assert (study / "screen/figures/screen.svg").exists() and "<pre>[augmentations.screened]" in found.page.read_text()

    file.write_text(file.read_text() + output[output.index("[augmentations.") :])
    pasted = read_settings(file).augmentations["screened"]
    assert (pasted.flip, pasted.half_turn, pasted.shift) == (bool(mirrored), False, 0)


def test_it_leaves_the_first_test_part_unseen_and_tests_on_other_units():
    dataset = dataset_of(np.arange(600) % 3, np.arange(600) // 20)
    deal = make_deal(dataset, 5, 0, by_unit=True)
    pool = pool_of(dataset, deal, 0)
    assert sorted(pool) == np.flatnonzero(deal.image_parts[0] != TEST).tolist()
    rounds = draw_rounds(dataset, pool, 60, 0)
    for train, test in rounds:
        assert np.bincount(dataset.labels[pool[train]]).tolist() == pytest.approx([20] * 3, abs=1) and len(test) >= 200
        assert set(dataset.units[pool[train]]).isdisjoint(dataset.units[pool[test]])
    assert len({train.tobytes() for train, _ in rounds}) == 20
    with pytest.raises(InputError, match="80 % of the 480 images"):
        draw_rounds(dataset, pool, 400, 0)


def test_safe_flips_are_not_suggested_together_if_they_make_a_harmful_turn():
    verdicts = {"flip": 0.03, "vertical_flip": 0.01, "half_turn": -0.05, "quarter_turn": 0, "blur": -0.02, "crop": 0}
    rows = pd.DataFrame(
        {"transform": list(verdicts), "beyond_duplicate": list(verdicts.values()), "verdict": "unclear"}
    )
    assert suggested_set(rows) == {"flip": True, "crop": 0.2}


def test_only_the_two_best_of_the_other_transforms_are_stacked():
    gains = {"shift": 0.01, "stain": 0.03, "blur": 0, "erase": 0.02, "half_turn": 0}
    rows = pd.DataFrame({"transform": list(gains), "beyond_duplicate": list(gains.values()), "verdict": "unclear"})
    assert list(suggested_set(rows)) == ["half_turn", "stain", "erase"]


def test_frozen_features_screen_the_studys_own_sets_and_the_report_says_so(study, tiles, tmp_path, capsys):
    torch.manual_seed(0)
    save_file(construct(describe("small_cnn", 16), 2).state_dict(), tmp_path / "weights.safetensors")
    weights = {"weights": {"small_cnn": str(tmp_path / "weights.safetensors")}}
    write_study(study, tiles, training=weights, augmentations={"screened": {"blur": True}})
    assert screen(study, features="small_cnn").table["transform"].iloc[-1] == "set screened"
    assert "frozen features of small_cnn" in (output := capsys.readouterr().out) and "screened_2]" in output
    assert gather(Study(study), *load_finished(Study(study))).was_screened
    with pytest.raises(InputError, match="--features: there is no model 'pixel'"):
        screen(study, features="pixel")


def test_a_model_that_learns_nothing_suggests_nothing(tmp_path, capsys):
    images = write_images(tmp_path / "noise", [f"{'ab'[number % 8 == 0]}/{number}.png" for number in range(800)])
    found = screen(write_study(tmp_path / "study", images, data={"families": "off"}))
    assert found.suggested == {} and set(found.table["metric"]) == {"balanced_accuracy"}
    assert "did not learn" in found.page.read_text() and "[augmentations" not in capsys.readouterr().out
