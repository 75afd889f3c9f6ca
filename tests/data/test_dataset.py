import io
import shutil
import unicodedata

import pandas as pd
import pytest

from augsweep.data.dataset import load_dataset
from augsweep.data.errors import InputError
from augsweep.data.reading.source import Remarks, Source
from helpers import write_images

PATHS = ["NA/P1_a.png", "NA/P2_b.png", "tumé/P1_c.png", "tumé/P3_d.png"]
MANIFEST = "path,label,group\nNA/P1_a.png,NA,007\nNA/P2_b.png,NA,7\ntumé/P1_c.png,tumé,007\ntumé/P3_d.png,tumé,Nil\n"
EXPECTED = [(PATHS[0], "NA", "007"), (PATHS[1], "NA", "7"), (PATHS[2], "tumé", "007"), (PATHS[3], "tumé", "Nil")]


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "images", PATHS)


@pytest.fixture
def load(tmp_path):
    def load(images, notes=None, **options):
        dataset = load_dataset(
            Source(images, **options), tmp_path / "cache", [8], Remarks([] if notes is None else notes)
        )
        return list(dataset.images[["path", "label", "unit"]].itertuples(index=False, name=None))

    return load


def refusal(load, *arguments, **options):
    with pytest.raises(InputError) as raised:
        load(*arguments, **options)
    return str(raised.value)


def test_class_folders_may_be_nested_linked_and_littered(root, tmp_path, load):
    (root / "NA" / "linked").symlink_to(write_images(tmp_path / "elsewhere", ["0.png"] * 9 + ["deep/E.JPG"]) / "deep")
    (root / "NA" / "loop").symlink_to(root)
    for litter in (".DS_Store", "NA/._P1_a.png", "NA/Thumbs.db", "__MACOSX/NA/x.png", "NA/.ipynb_checkpoints/x.png"):
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        (root / litter).write_text("litter")
    notes = []
    assert [path for path, _, _ in load(root, notes)] == sorted([*PATHS, "NA/linked/E.JPG"])
    assert notes == []


def test_train_and_valid_are_never_classes(tmp_path, load):
    root = write_images(tmp_path / "a", ["train/cat/1.png", "train/dog/2.png", "valid/cat/3.png", "Test/dog/4.png"])
    assert [label for _, label, _ in load(root)] == ["dog", "cat", "dog", "cat"]
    assert "not classes" in refusal(load, write_images(tmp_path / "b", ["train/1.png", "valid/2.png"]))
    assert "mixes folders" in refusal(load, write_images(tmp_path / "c", ["train/cat/1.png", "dog/2.png"]))


@pytest.mark.parametrize("name", ["manifest.csv", "labels.TSV"])
def test_a_manifest_beside_the_folders_is_used(root, load, name):
    (root / name).write_text(MANIFEST)
    assert load(root) == EXPECTED
    assert [unit for _, _, unit in load(root, find_manifest=False)] == PATHS


def test_a_manifest_of_patients_alone_leaves_the_labels_to_the_folders(root, load):
    (root / "patients.csv").write_text("\n".join(["file,patient", *(f"{path},{unit}" for path, _, unit in EXPECTED)]))
    assert load(root) == EXPECTED


def test_absolute_paths_work_from_a_manifest_behind_a_link(root, tmp_path, load):
    (real := tmp_path / "deep/down/lists").mkdir(parents=True)
    (tmp_path / "link").symlink_to(real)
    (real / "m.csv").write_text("\n".join(["path,label", *(f"{root / path},{label}" for path, label, _ in EXPECTED)]))
    assert [path for path, _, _ in load(tmp_path / "link/m.csv")] == [f"../../../images/{path}" for path in PATHS]


def test_a_manifest_beside_the_folders_must_cover_them(root, load):
    (root / "manifest.csv").write_text(MANIFEST.replace("NA/P2_b.png,NA,7\n", ""))
    assert "leaves out 1 image of the folder: NA/P2_b.png" in refusal(load, root)
    assert len(load(root / "manifest.csv")) == 3


@pytest.mark.parametrize(
    "saved",
    [
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.encode("utf-16"),
        MANIFEST.replace("\n", "\r\n").replace(",", ";").replace("/", "\\").encode("cp1252"),
        MANIFEST.replace(",", "\t").replace("path\tlabel", " File Name \tLABEL").encode(),
        ("Tiles, by patient\n\n" + MANIFEST.replace("\n", "\n,,\n").replace(",", " , ")).encode(),
        unicodedata.normalize("NFD", MANIFEST).replace("group", "Patient ID").encode(),
    ],
    ids=["bom", "utf-16", "windows", "tabs", "title", "decomposed"],
)
def test_manifests_as_people_save_them(root, load, saved):
    (root / "m.csv").write_bytes(saved)
    assert load(root / "m.csv") == EXPECTED


def test_excel_and_parquet_manifests(root, load):
    table = pd.read_csv(io.StringIO(MANIFEST), dtype=object, keep_default_na=False)
    table.to_parquet(root / "m.parquet")
    table.loc[1, "group"] = 7.0
    table.to_excel(root / "m.xlsx", index=False, startrow=2)
    assert load(root / "m.parquet") == load(root / "m.xlsx") == EXPECTED


def test_groups_from_a_pattern_or_several_columns(root, load):
    assert [unit for _, _, unit in load(root, group=(r"(P\d)_",))] == ["P1", "P2", "P1", "P3"]
    rows = [f"{path},{path[0]},{cells}" for path, cells in zip(PATHS, ["a,1", "b,1", "b,2", "c,3"], strict=True)]
    (root / "m.csv").write_text("\n".join(["scan,kind,patient,slide", *rows]))
    found = load(root / "m.csv", group=("patient", "slide"), path_column="scan", label_column=("kind",))
    assert [unit for _, _, unit in found] == ["a", "a", "a", "c"]


def test_exact_copies_share_a_unit(root, load):
    shutil.copy(root / PATHS[0], root / "NA/z.png")
    assert {path: unit for path, _, unit in load(root)}["NA/z.png"] == PATHS[0]


def test_folds_are_numbered_from_one_in_natural_order(root, tmp_path):
    rows = [f"{path},{path[0]},{fold}" for path, fold in zip(PATHS, ["10", "0", "2.0", "2"], strict=True)]
    (root / "m.csv").write_text("\n".join(["path,label,Fold", *rows]))
    assert load_dataset(Source(root / "m.csv"), tmp_path / "cache", []).images["fold"].tolist() == [3, 1, 2, 2]


def test_a_stray_fold_or_an_invisible_character_is_refused(root, load):
    rows = [f"{path},{cells}" for path, cells in zip(PATHS, ["a,1", "a\u200b,2", "b,#N/A", "b,2"], strict=True)]
    (root / "m.csv").write_text("\n".join(["path,label,fold", *rows]))
    message = refusal(load, root / "m.csv")
    assert "row 4 (tumé/P1_c.png): the fold is not a whole number" in message and "labels 'a' and 'a\\u200b'" in message


def test_every_fault_is_named_in_one_pass(root, load):
    write_images(root, ["x/blank.png", "x/nogroup.png", "x/case.png", "x/cut.jpg"])
    (root / "x/cut.jpg").write_bytes((root / "x/cut.jpg").read_bytes()[:-40])
    (root / "x/text.png").write_text("no image")
    extra = "x/gone.png,NA,1\nx/blank.png,,1\nx/nogroup.png,NA,\nx/case.png,na,nil\nx/cut.jpg,NA,1\nx/text.png,NA,1\n"
    (root / "m.csv").write_text(MANIFEST + extra)
    message = refusal(load, root / "m.csv", exclude=("tume",))
    for expected in (
        "row 6 (x/gone.png): there is no such file",
        "row 7 (x/blank.png): the label is blank",
        "row 8 (x/nogroup.png): there is no patient or slide in the 'group' column",
        "labels 'NA' and 'na' differ only",
        "groups 'Nil' and 'nil' differ only",
        "x/cut.jpg: it can't be read",
        "x/text.png: it is not a JPEG",
        "no class 'tume'",
    ):
        assert expected in message


def test_other_refusals(root, load):
    assert "tumé/P3_d.png: there is no patient or slide in the pattern (P[12])" in refusal(
        load, root, group=("(P[12])",)
    )
    assert "not a valid pattern" in refusal(load, root, group=("(P",))
    assert "'patient' is not a column" in refusal(load, root, group=("patient",))
    assert "no images left" in refusal(load, root, exclude=("tumé", "NA"))


def test_unreadable_images_can_be_skipped(root, load):
    (root / "NA/empty.png").touch()
    notes = []
    assert [path for path, _, _ in load(root, notes, skip_unreadable=True)] == PATHS
    assert notes == ["Skipped 1 unreadable image: NA/empty.png."]
