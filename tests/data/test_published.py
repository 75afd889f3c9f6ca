"""Data sets in the shapes that people publish."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from augsweep.data.reading.source import Remarks
from augsweep.data.reading.tables import read_tables
from augsweep.data.spreadsheets import write_csv
from helpers import loaded, noise, why_refused, write_images, write_table

NUMBERS = range(12)
KINDS = ["mel", "nv", "bcc"] * 4


def labels(images, **settings):
    return loaded(images, **settings).images["label"].tolist()


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "set", [f"images_part_{n // 6 + 1}/IM_{n:03}.jpg" for n in NUMBERS])


@pytest.mark.parametrize(
    "cell", ["IM_{:03}", "IM_{:03}.jpg", "im_{:03}.JPG", "D:\\old\\IM_{:03}.jpg", "/gone/IM_{:03}.png"]
)
def test_an_image_is_found_by_its_name_or_stem_anywhere(root, cell):
    write_table(root / "metadata.csv", [{"age": n, "image_id": cell.format(n), "dx": KINDS[n]} for n in NUMBERS])
    assert labels(root) == KINDS


def test_packaging_is_never_taken_for_classes(root):
    assert "packaging, not classes" in why_refused(root)


def test_a_name_that_several_files_have_needs_more_of_the_path(tmp_path):
    write_images(tmp_path, ["deep/x/1.png", "deep/y/1.png"])
    file = write_table(tmp_path / "m.csv", [{"file": "1.png", "label": "a"}])
    assert "several files have that name" in why_refused(file)
    write_table(file, [{"file": "set/y/1.png", "label": "a"}, {"file": "x/1.png", "label": "b"}])
    assert labels(file) == ["b", "a"]


def test_paths_are_built_from_columns(tmp_path):
    write_images(tmp_path, [f"patches/patient_{n // 3}/p_{n // 3:03}_x_{n}.png" for n in NUMBERS])
    write_table(tmp_path / "metadata.csv", [{"patient": n // 3, "x": n, "tumor": n % 2} for n in NUMBERS])
    guessed = loaded(tmp_path).images
    assert guessed["label"].tolist() == [str(int(path[-5]) % 2) for path in guessed["path"]]
    assert guessed["unit"].nunique() == 4
    assert loaded(tmp_path, path="patches/*/p_{patient:03}_x_{x}.png").images.equals(guessed)
    assert "Did you mean 'patient'?" in why_refused(tmp_path, path="{patients}.png")


def test_rows_are_filtered_and_labels_named(root):
    write_table(root / "m.csv", [{"image": f"IM_{n:03}", "label": n % 2 == 0, "mag": 40 * (n // 4)} for n in NUMBERS])
    assert labels(root, rows={"Mag": ("0", "80")}, label_names={"true": "yes", "false": "no"}) == ["yes", "no"] * 4
    assert "no row that is left has '400'" in why_refused(root, rows={"mag": ("0", "400")})
    assert "no row that is left has '400'" in why_refused(root, rows={"mag": ("400",)})


def test_one_hot_columns_are_classes_unless_an_image_has_several(root):
    rows = [{"image": f"IM_{n:03}"} | {kind: f"{kind == KINDS[n]:e}" for kind in KINDS} for n in NUMBERS]
    write_table(root / "truth.csv", rows)
    assert labels(root) == KINDS
    write_table(root / "truth.csv", [rows[0] | {"nv": 1.0}, *rows[1:]])
    assert "several labels" in why_refused(root)


def test_several_findings_in_one_cell_are_no_class_of_their_own(root):
    findings = ["Edema|Mass", "Edema", "Mass"] * 4
    write_table(root / "m.csv", [{"Image Index": f"IM_{n:03}.jpg", "Finding Labels": findings[n]} for n in NUMBERS])
    assert "several labels in 'Finding Labels'" in why_refused(root)
    assert labels(root, rows={"Finding Labels": ("Edema", "Mass")}) == ["Edema", "Mass"] * 4


def test_an_image_that_is_listed_for_each_fold_is_used_once(root):
    rows = [{"fold": k, "filename": f"IM_{n:03}.jpg", "label": KINDS[n]} for k in (1, 2, 3) for n in NUMBERS]
    dataset = loaded(write_table(root / "Folds.csv", rows))
    assert (dataset.images["label"].tolist(), dataset.given_folds) == (KINDS, 0)
    assert "listed again with another label" in why_refused(
        write_table(root / "Folds.csv", [*rows, rows[0] | {"label": "nv"}])
    )


def test_masks_and_unlabelled_parts_are_left_out_with_a_note(tmp_path):
    paths = [f"train/{kind}/images/{kind} ({n}){end}.png" for kind in "ab" for n in (1, 2) for end in ("", "_mask")]
    remarks = Remarks()
    dataset = loaded(write_images(tmp_path, [*paths, "test/images/0.png"]), remarks)
    assert dataset.images["label"].tolist() == ["a", "a", "b", "b"]
    assert "Left out 4 masks" in remarks.notes[0] and "1 image with no class" in remarks.notes[1]


def test_a_class_of_unread_files_does_not_vanish(tmp_path):
    write_images(tmp_path, ["a/1.gif", "a/2.ppm", "b/3.jp2", "b/4.avif"])
    assert labels(tmp_path) == ["a", "a", "b", "b"]
    (tmp_path / "c").mkdir()
    (tmp_path / "c/5.heic").write_bytes(b"heic")
    assert "The folder c has only images of a type that is not read" in why_refused(tmp_path)
    assert len(labels(tmp_path, exclude=("c",))) == 4


def test_images_inside_parquet_keep_their_pixels_and_class_names(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet

    def png(seed):
        Image.fromarray(noise(seed)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    table = pa.table({"image": [{"bytes": png(n), "path": "../x.png"} for n in range(4)], "label": [0, 1, 1, 0]})
    about = {"info": {"features": {"label": {"names": ["benign", "tumour"]}}}}
    pyarrow.parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "train-0.parquet"
    )
    dataset = loaded(tmp_path)
    assert dataset.images["label"].tolist() == ["benign", "tumour", "tumour", "benign"]
    assert dataset.images["content"].equals(
        loaded(write_images(tmp_path / "files", [f"a/{n}.png" for n in range(4)])).images["content"]
    )


def test_images_inside_npz_keep_their_labels_and_parts(tmp_path):
    stack = np.stack([noise(seed) for seed in range(6)])
    arrays = {
        "train_images": stack[:4],
        "train_labels": [[0], [1], [1], [0]],
        "test_images": stack[4:],
        "test_labels": [[1], [0]],
    }
    np.savez(tmp_path / "set.npz", **arrays)
    assert labels(tmp_path / "set.npz") == list("011010")
    assert labels(tmp_path, test_part="test") == list("0110")
    np.savez(tmp_path / "set.npz", images=np.array([{}], object))
    assert "can't be unpacked" in why_refused(tmp_path)


def test_every_manifest_column_is_kept_by_path(root):
    write_table(
        root / "m.csv", [{"image": f"IM_{n:03}", "dx": KINDS[n], "Age": n, "unit": "ward"} for n in NUMBERS[::-1]]
    )
    table = loaded(root).with_manifest_columns()
    assert table["Age"].tolist() == [str(n) for n in NUMBERS]
    assert set(table["manifest_unit"]) == {"ward"} and table["unit"].equals(table["path"])


def test_one_cause_gives_one_message(root):
    message = why_refused(write_table(root / "m.csv", [{"path": f"old/{n}.png", "label": n % 2} for n in range(5000)]))
    assert "and 4,997 more: there is no such file" in message and len(message.splitlines()) == 1


def test_an_unclosed_quote_is_named_but_a_note_may_have_several_lines(root):
    def manifest(note):
        lines = [f"IM_{n:03}.jpg,{KINDS[n]},{note if n == 2 else ''}" for n in NUMBERS]
        (root / "m.csv").write_text("\n".join(["file,label,note", *lines]))
        return root / "m.csv"

    assert "quotation mark in line 4 is never closed" in why_refused(manifest('"5 mm'))
    assert labels(manifest('"folded,\nand torn"')) == labels(manifest('a 5" slide')) == KINDS


def test_every_visible_sheet_is_read_and_no_hidden_one(root):
    book = openpyxl.Workbook()
    sheets = {book.active: NUMBERS[:2], book.create_sheet("train"): NUMBERS[:9], book.create_sheet("test"): NUMBERS[9:]}
    for sheet, numbers in sheets.items():
        for row in [
            ("file", "label"),
            *((f"IM_{n:03}.jpg", "old" if sheet.title == "Sheet" else KINDS[n]) for n in numbers),
        ]:
            sheet.append(row)
    book.active = 1
    book["Sheet"].sheet_state = "hidden"
    book.save(root / "m.xlsx")
    assert labels(root / "m.xlsx") == KINDS
    assert labels(root / "m.xlsx", test_part="test") == KINDS[:9]


@given(st.lists(st.text("'=+-@ve1.05", min_size=1), min_size=1))
def test_text_comes_back_as_it_went_out_and_is_no_formula(tmp_path_factory, cells):
    file = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(pd.DataFrame({"path": "x.png", "label": cells}), file)
    assert read_tables(file, [lambda header: "path" in header], "")[0].cells["label"].tolist() == cells
    for written in pd.read_csv(file, dtype=str)["label"]:
        assert written[0] not in "=+-@" or written in "+-" or np.isreal(float(written))


def test_a_class_may_be_named_like_packaging_beside_other_classes(tmp_path):
    assert labels(write_images(tmp_path, ["cooked/1.png", "raw/2.png"])) == ["cooked", "raw"]


@pytest.mark.parametrize("path", ["{0}0x/{1}.png", "1000{0}/{1}.png", "{0}/{2}/{1}.png"])
def test_doubtful_class_folders_are_asked_about_unless_a_study_has_trained_on_them(tmp_path, path):
    write_images(tmp_path, [path.format(n % 5 + 1, n, "ab"[n % 2]) for n in range(20)])
    assert "If they are the classes, set data.label_pattern = '^([^/]+)/'" in why_refused(tmp_path)
    for settings in ({"label_pattern": "^([^/]+)/"}, {"is_settled": True}):
        dataset = loaded(tmp_path, **settings)
        assert (len(dataset.classes), dataset.has_groups) == (5, False)


def test_tables_about_the_same_images_are_joined_and_filtered_alike(tmp_path):
    write_images(tmp_path, [f"Skin2019_{'Training' if n < 9 else 'Test'}_Input/IM_{n:03}.jpg" for n in NUMBERS])
    write_table(tmp_path / "truth.csv", [{"image": f"IM_{n:03}", "dx": KINDS[n]} for n in NUMBERS])
    write_table(tmp_path / "lesions.csv", [{"image": f"IM_{n:03}", "lesion": n // 2} for n in NUMBERS])
    found = loaded(tmp_path, rows={"dx": ("mel", "nv")}, test_part="Skin2019_Test_Input").images
    assert (found["label"].tolist(), found["unit"].tolist()) == (["mel", "nv"] * 3, list("001233"))
