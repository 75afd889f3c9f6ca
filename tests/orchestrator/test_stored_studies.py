"""Every format that was ever written must open whole. Add a fixture for each new one; never change an old one."""

import json
import tarfile
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from augsweep.orchestrator import InputError, export, predict, report, run, status
from augsweep.orchestrator.store.records import Result
from augsweep.orchestrator.store.stored_report import StoredReport
from augsweep.orchestrator.store.study import Study
from augsweep.orchestrator.store.upgrade import FORMAT
from helpers import mlflow_runs, scores

FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpack(number, folder):
    with tarfile.open(FIXTURES / f"format-{number}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "study"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_study_opens_whole(tmp_path, number, no_ray):
    study = unpack(number, tmp_path)
    results, summary = scores(study), pd.read_csv(study / "report/summary.csv")
    assert status(study, quiet=True)["runs"] == {"finished": len(results), "total": len(results)}
    report(study, quiet=True)
    assert run(study, quiet=True).finished == []
    stamp = json.loads((study / "study.json").read_text())
    assert (stamp["format"], stamp["families"]) == (FORMAT, "off" if number == 1 else "search")
    assert number >= 4 or stamp["cpu_bf16"] is False  # it began in fp32
    assert run(study, quiet=True).finished == []  # once it is stored in today's format, too
    assert_frame_equal(scores(study)[results.columns], results)
    assert_frame_equal(pd.read_csv(study / "report/summary.csv")[summary.columns], summary)
    assert [found.info.status for found in mlflow_runs(study, view=3)] == ["FINISHED"] * len(results)
    stored = pd.read_parquet(next(study.glob("trials/B-small_cnn-r1-f1-*/predictions.parquet"))).query("view == 0")
    labelled = predict(export(study, tmp_path / "model", strategy="B", fold=1, quiet=True), study / "tiles", quiet=True)
    assert len(stored.merge(labelled, on=["path", "predicted"])) == len(stored)


def test_a_study_from_before_the_search_for_copies_can_turn_it_on(tmp_path, no_ray):
    file = unpack(1, tmp_path) / "study.toml"
    file.write_text(file.read_text().replace("[data]", '[data]\nfamilies = "search"'))
    with pytest.raises(InputError, match=r"2 finished trials would be set aside.*6 units before, 5 now"):
        run(file.parent, quiet=True)


def test_a_newer_format_is_refused(tmp_path):
    (unpack(1, tmp_path) / "study.json").write_text(f'{{"format": {FORMAT + 1}}}')
    with pytest.raises(InputError, match="newer augsweep"):
        status(tmp_path / "study")


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_records_are_written_as_they_were_read(tmp_path, number):
    for file in unpack(number, tmp_path).glob("trials/*/result.json"):
        Result.read(file).write(tmp_path / "again.json")
        assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text())


def test_reading_an_old_study_changes_none_of_it(tmp_path):
    study = unpack(1, tmp_path)
    before = {file: file.read_bytes() for file in study.glob("*.json")}
    assert status(study, quiet=True)["changed_settings"] == []
    assert {file: file.read_bytes() for file in study.glob("*.json")} == before


def test_an_old_report_still_gives_its_scores(tmp_path):
    study = unpack(3, tmp_path)
    said = {"headline": "", "answer": [], "cautions": [], "basis": "", "files": ["summary.csv"]}
    (study / "report/report.json").write_text(json.dumps(said))
    found = [score.estimate for score in StoredReport.of(Study(study)).scores if score.metric == "accuracy"]
    summary = pd.read_csv(study / "report/summary.csv")
    assert found == pytest.approx(summary.loc[summary["metric"] == "accuracy", "estimate"].tolist())


def test_a_model_that_was_exported_earlier_still_predicts_the_same(tmp_path):
    with tarfile.open(FIXTURES / "model-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    tiles, expected = unpack(3, tmp_path) / "tiles", pd.read_csv(tmp_path / "model/expected.csv")
    assert_frame_equal(predict(tmp_path / "model", tiles, quiet=True), expected, check_dtype=False, atol=1e-4)
    labelled = mlflow.pyfunc.load_model(tmp_path / "model").predict({"path": [str(tiles / expected["path"][0])]})
    assert labelled["predicted"].tolist() == [expected["predicted"][0]]


def test_a_study_whose_patients_crossed_opens_whole_and_asks_before_it_trains_again(tmp_path, no_ray):
    study = unpack(3, tmp_path)
    results, table = scores(study), pd.read_csv(study / "tiles/manifest.csv")
    table.assign(donor=table["group"].replace("P002", "P001")).to_csv(study / "tiles/manifest.csv", index=False)
    with pytest.raises(InputError, match=r"would be set aside.*units before, 5 now.*earlier release missed.*--yes"):
        run(study, quiet=True)
    report(study, quiet=True)
    assert_frame_equal(scores(study), results)


def test_a_doubt_that_would_stop_a_new_study_leaves_an_older_ones_trials_alone(tmp_path, no_ray):
    study = unpack(3, tmp_path)
    table = pd.read_csv(study / "tiles/manifest.csv")
    table.assign(slide=table.index % 2).to_csv(study / "tiles/manifest.csv", index=False)
    assert run(study, quiet=True).finished == []
    assert "start again for each patient" in (study / "report/index.html").read_text()
