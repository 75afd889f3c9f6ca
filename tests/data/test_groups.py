"""No person, lesion or specimen may be in two units, however the data set names them."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augsweep.data.reading.groups import default_groupings, units_of
from augsweep.data.reading.source import Remarks
from helpers import loaded, why_refused, write_images, write_table

PATHS = [f"{'ab'[number % 2]}/{number:02}.png" for number in range(24)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), PATHS)


@pytest.fixture
def table(root, tmp_path):
    def table(**columns):
        rows = [
            {"path": root / path, "label": path[0]} | {name: cell(number) for name, cell in columns.items()}
            for number, path in enumerate(PATHS)
        ]
        return write_table(tmp_path / "labels.csv", rows)

    return table


def units(dataset):
    return dataset.images["unit"].nunique()


@pytest.mark.parametrize(
    "column",
    [
        *(
            "Patient No",
            "patientid",
            "PatientID",
            "Pat. Nr.",
            "participant",
            "Donor",
            "Subject Number",
            "record_number",
        ),
        *("MRN", "case #", "lesion_id", "StudyInstanceUID", "WSI", "wsi_name", "specimen", "Biopsy ID", "accession"),
    ],
)
def test_a_patient_or_specimen_is_known_however_its_column_is_spelt(table, column):
    assert units(loaded(table(**{column: lambda number: number // 4}))) == 6


@pytest.mark.parametrize("column", ["patient_age", "Patient Gender", "lesion_type", "scanner_id", "slide_quality"])
def test_a_column_that_only_describes_one_joins_nothing(table, column):
    assert not loaded(table(**{column: lambda number: number // 4})).has_groups


def test_patients_win_over_a_batch_and_over_their_slides(table):
    remarks = Remarks()
    assert units(loaded(table(group=lambda n: n % 3, patient_id=lambda n: n // 4), remarks)) == 6
    assert "seems to be a batch" in " ".join(remarks.notes)
    assert units(loaded(table(slide=lambda n: n // 2, **{"Patient No": lambda n: n // 4}))) == 6


def test_slide_numbers_that_start_again_are_asked_about(table):
    file = table(patient=lambda n: n // 4, slide=lambda n: n % 2)
    assert "data.group = ['patient']" in why_refused(file)
    assert units(loaded(file, group=("patient",))) == 6


def test_a_study_column_with_two_values_is_asked_about(table):
    assert "if they name cohorts" in why_refused(table(study=lambda n: n // 12))


def test_an_unknown_kind_of_id_is_asked_about(table):
    file = table(kranke_nr=lambda n: n // 4)
    assert "'kranke_nr'" in why_refused(file)
    assert units(loaded(file, group=("kranke_nr",))) == 6
    assert units(loaded(file, group=())) == 24


def test_a_setting_that_leaves_out_the_patients_is_a_caution(table):
    remarks = Remarks()
    loaded(table(slide=lambda n: n // 2, patient=lambda n: n // 4), remarks, group=("slide",))
    assert "leaves out the 'patient' column, so 6 values" in remarks.cautions[0]


def test_a_number_is_one_patient_with_or_without_decimals(table):
    assert units(loaded(table(patient=lambda n: f"{8860 + n // 4}{'.0' * (n % 2)}"))) == 6


@pytest.mark.parametrize("missing", ["NA", "n/a", "#N/A", "nan", "None", "unknown", "?", ""])
def test_a_missing_patient_is_no_patient(table, missing):
    file = table(patient=lambda n: missing if n < 4 else n // 4)
    assert "there is no patient or slide in the 'patient' column" in why_refused(file)
    assert len(loaded(file, skip_blank=True).images) == 20


@pytest.mark.parametrize(
    "path",
    [
        "{label}/P{patient}/{number}.png",
        "7000{patient}/{label}/{number}.png",
        "train/{label}/SOB_14-{patient}/40X/{number}.png",
        "{label}/patient_00{patient}_tile{number}.png",
        "{label}/TCGA-AB-000{patient}-01Z_{number}.png",
    ],
)
def test_patients_in_the_paths_are_found(tmp_path, path):
    paths = [path.format(label="ab"[number % 2], patient=number // 4, number=number) for number in range(24)]
    dataset = loaded(write_images(tmp_path, paths))
    assert (dataset.classes, units(dataset)) == (["a", "b"], 6)


def test_subfolders_that_might_be_patients_are_asked_about(tmp_path):
    write_images(tmp_path, [f"{'ab'[n // 12]}/{'uvwxyz'[n // 4] * 3}/{n}.png" for n in range(24)])
    assert "If each holds one patient" in why_refused(tmp_path)
    assert units(loaded(tmp_path, group=())) == 24


def test_patients_in_json_lines_or_a_table_for_each_part_are_found(tmp_path):
    rows = [{"file_name": path, "patient_id": number // 4} for number, path in enumerate(PATHS)]
    (write_images(tmp_path / "one", PATHS) / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert units(loaded(tmp_path / "one")) == 6

    write_images(tmp_path / "two", [f"{'test' if n % 3 else 'train'}/{path}" for n, path in enumerate(PATHS)])
    write_table(tmp_path / "two/train/metadata.csv", rows[::3])
    write_table(tmp_path / "two/test/metadata.csv", rows[1::3] + rows[2::3])
    assert units(loaded(tmp_path / "two")) == 6


def test_a_table_of_patients_that_names_no_file_is_asked_about(tmp_path):
    write_table(write_images(tmp_path, PATHS) / "clinical.csv", [{"patient": f"P{n}", "age": 60} for n in range(6)])
    assert "clinical.csv has the 'patient' column, but none that names the image files" in why_refused(tmp_path)


@given(
    st.dictionaries(
        st.sampled_from(["patient", "donor_id", "lesion", "Slide No", "study"]),
        st.lists(st.integers(0, 12).map(str), min_size=20, max_size=20),
        min_size=1,
    )
)
def test_no_named_column_is_in_two_units_unless_the_user_is_asked(columns):
    cells, doubts = pd.DataFrame(columns, dtype=object), []
    found = pd.Series(units_of(default_groupings(cells, [], doubts.append, Remarks()), len(cells)))
    for name in cells:
        is_whole = found.groupby(cells[name]).nunique().max() == 1
        assert is_whole or cells[name].nunique() == 1 or any(repr(name) in doubt for doubt in doubts)


def test_images_whose_paths_name_no_patient_are_kept_and_owned_up_to(tmp_path):
    remarks = Remarks()
    write_images(tmp_path, [f"b/person{n // 2}_{n}.png" for n in range(8)] + ["a/1.png", "a/2.png"])
    assert units(loaded(tmp_path, remarks)) == 6
    assert "patient of 2 images is unknown" in remarks.cautions[0]
