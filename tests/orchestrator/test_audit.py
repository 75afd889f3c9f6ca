"""The audit command, and families in a study."""

import numpy as np
import pandas as pd
import pytest
from changes import texture
from PIL import Image

from augsweep.orchestrator import InputError, audit, plan
from helpers import cli, planned, write_images, write_study


@pytest.fixture
def published(tmp_path):
    """12 pictures in train/; the first 4 again in valid/, turned, and one of those under the other label."""
    root = tmp_path / "published"
    for number in range(12):
        picture = Image.fromarray(texture(np.random.default_rng(number), 96))
        places = {f"train/{'ab'[number % 2]}/P{number // 2}_{number}.png": picture}
        if number < 4:
            places[f"valid/{'ab'[number % 2 or number == 2]}/P9_<i>{number}.png"] = picture.rotate(20 + 90 * number)
        for path, image in places.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            image.save(root / path)
    return root


def test_a_leak_exits_1_and_its_repair_passes(published, tmp_path):
    before = {file: file.read_bytes() for file in published.rglob("*.*")}
    done = cli("audit", published, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "4 families cross the split, with these images: 4 of 12 in train; 4 of 4 in valid" in done.stdout
    assert "Labels conflict in 1 family" in done.stdout
    assert {file: file.read_bytes() for file in published.rglob("*.*")} == before
    families = pd.read_csv(tmp_path / "out/families.csv")
    assert (families["path"].str.extract(r"(\d+)\.png")[0].groupby(families["family"]).nunique() == 1).all()
    assert families["family"].nunique() == 12
    page = (tmp_path / "out/index.html").read_text()
    assert page.count("<img") == 8 and "<i>" not in page

    assert set(pd.read_csv(tmp_path / "out/repaired.csv")["split"]) == {"train", "valid"}
    assert cli("audit", tmp_path / "out/repaired.csv", "--out", tmp_path / "again").returncode == 0
    with pytest.raises(InputError, match="would change what is being audited"):
        audit(tmp_path / "out/repaired.csv", tmp_path / "out")


def test_groups_that_cross_or_give_the_label_away(tiles, tmp_path):
    table = pd.read_csv(tiles / "manifest.csv").assign(path=lambda t: f"{tiles}/" + t["path"])
    table = table.assign(fold=table["group"].mask(table.index == 0, "P002")).drop(index=[21, 23])
    table.to_csv(tmp_path / "m.csv", index=False)
    found = audit(tmp_path / "m.csv", tmp_path / "out", quiet=True)
    assert len(found.leaks) == 1 and found.leaks[0].startswith("1 group of the 'group' column crosses the fold")
    assert any(remark.startswith("1 of 6 groups of the 'group' column have one class only") for remark in found.remarks)
    assert not audit(tmp_path / "out/repaired.csv", tmp_path / "again", quiet=True).leaks


def test_a_table_without_images_is_checked_by_lineage(tmp_path):
    (tmp_path / "t.csv").write_text("id;text;Parent;Split\n007;=a;;train\n7;b;;test\n8;c;007;test\n9;d;007;train\n")
    found = audit(tmp_path / "t.csv", tmp_path / "out", quiet=True)
    assert found.leaks == ["1 family crosses the split, with these rows: 1 of 2 in test; 2 of 2 in train."]
    assert (tmp_path / "out/repaired.csv").read_text() == (
        "id,text,Parent,Split\n007,'=a,,train\n7,b,,test\n8,c,007,train\n9,d,007,train\n"
    )
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.html").write_text("mine")
    with pytest.raises(InputError, match="has files that the audit would replace"):
        audit(tmp_path / "t.csv", tmp_path / "mine")


@pytest.mark.parametrize(
    ("column", "parts"),
    [("Partition", ["train", "test"]), ("grp", ["Training", "val"]), ("is_valid", [True, False]), ("kfold", [0, 1])],
)
def test_a_split_is_found_under_other_names(tiles, tmp_path, column, parts):
    table = pd.read_csv(tiles / "manifest.csv").assign(path=lambda t: f"{tiles}/" + t["path"])
    table.assign(**{column: parts * 12}).to_csv(tmp_path / "m.csv", index=False)
    assert audit(tmp_path / "m.csv", tmp_path / "out", quiet=True).leaks[0].startswith("6 groups")


def test_what_was_not_checked_is_not_called_clean(tiles, tmp_path):
    table = pd.read_csv(tiles / "manifest.csv").assign(path=lambda t: f"{tiles}/" + t["path"], arm=["x", "y"] * 12)
    table.to_csv(tmp_path / "m.csv", index=False)
    assert audit(tmp_path / "m.csv", tmp_path / "out").verdict.startswith("No split was found, so none was checked")
    assert "No leak" not in (tmp_path / "out/index.html").read_text()
    assert cli("audit", tmp_path / "m.csv", "--out", tmp_path / "out", "--split", "arm").returncode == 1
    assert "patients were not checked" in audit(tmp_path / "m.csv", tmp_path / "out", split="arm", group="none").verdict


def test_a_split_inside_a_wrapping_folder_is_found(published, tmp_path):
    (tmp_path / "download").mkdir()
    published.rename(tmp_path / "download/xray")
    assert audit(tmp_path / "download", tmp_path / "out", quiet=True).leaks[0].startswith("4 families cross")


def test_parents_that_pandas_saved_with_decimals_are_found_and_unknown_ones_named(tmp_path, capsys):
    table = pd.DataFrame({"id": [1, 2, 3], "parent": [None, 1, 99], "split": ["train", "test", "test"], "x": -1e-5})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert audit(tmp_path / "t.csv", tmp_path / "out").leaks
    assert "No row has the id of 1 parent: 99" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/repaired.csv")["x"].tolist() == [-1e-5] * 3


def test_a_repaired_manifest_keeps_its_classes_and_does_not_pretend_to_know_patients(tmp_path):
    images = write_images(tmp_path / "images", [f"{'+-'[number % 2]}ve/{number}.png" for number in range(12)])
    audit(images, tmp_path / "out", quiet=True)
    assert set(pd.read_csv(tmp_path / "out/repaired.csv")["label"]) == {"'+ve", "'-ve"}
    found = planned(tmp_path / "study", tmp_path / "out/repaired.csv")
    assert found.matrix.classes == ["+ve", "-ve"]
    assert any("patient leakage is unchecked" in warning for warning in found.warnings)


def test_neighbours_that_overlap_stay_together_and_are_not_called_copies(tmp_path):
    for number in range(8):
        slide = Image.fromarray(texture(np.random.default_rng(number), 192))
        (folder := tmp_path / "tiles" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        for left in (0, 56):
            slide.crop((left, 0, left + 128, 128)).save(folder / f"{number}_{left}.png")
    found = planned(tmp_path / "study", tmp_path / "tiles", one_per_family=True)
    about = found.matrix.dataset
    assert (about.images, about.units, about.copies, about.overlapping) == (16, 8, 0, 16)
    assert pd.read_csv(tmp_path / "study/related-images.csv")["overlaps"].all()
    assert "16 of 16 images overlap a neighbour" in audit(tmp_path / "tiles", tmp_path / "out", quiet=True).remarks[0]


def test_a_study_keeps_families_whole_by_default_and_searches_once(published, tmp_path, monkeypatch):
    found = planned(tmp_path / "study", published)
    assert (found.matrix.dataset.units, found.matrix.dataset.copies) == (12, 8)
    assert any("B is not truly unaugmented" in warning for warning in found.warnings)
    audit(published, tmp_path / "out", quiet=True)

    monkeypatch.delattr("augsweep.data.audit.search.find_families")
    assert planned(tmp_path / "study", published).matrix.trials == found.matrix.trials
    assert planned(tmp_path / "other", published, families="../out/families.csv").matrix.trials == found.matrix.trials
    assert planned(tmp_path / "study", published, families="off").matrix.dataset.units == 16
    single = planned(tmp_path / "study", published, one_per_family=True).matrix.dataset
    assert (single.images, single.copies) == (12, 0)


def test_overlapping_tiles_that_chain_into_too_few_units_are_refused(tmp_path):
    for label in (0, 1):
        slide = Image.fromarray(texture(np.random.default_rng(label), 256))
        (tmp_path / f"tiles/{label}").mkdir(parents=True)
        for left in range(0, 129, 32):
            slide.crop((left, 0, left + 128, 128)).save(tmp_path / f"tiles/{label}/{left}.png")
    with pytest.raises(InputError, match="chain 10 units into 2, the largest of 5 images"):
        plan(write_study(tmp_path / "study", tmp_path / "tiles"), quiet=True)
