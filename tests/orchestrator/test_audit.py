"""The audit command, and families in a study."""

import numpy as np
import pandas as pd
import pytest
from changes import texture
from PIL import Image

from augsweep.data.parallel import silently
from augsweep.orchestrator import InputError, audit, plan
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.study import Study
from helpers import cli, write_study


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


def planned(root, images, **data):
    return make_plan(Study.open(write_study(root, images, data=data)), silently)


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
