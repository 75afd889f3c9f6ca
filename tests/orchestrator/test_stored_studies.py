"""Every format that was ever written must open whole. Add a fixture for each new one; never change an old one."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from augsweep.orchestrator import InputError, export, predict, report, run, status
from augsweep.orchestrator.store.study import FORMAT, Study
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
    assert Study(study).cpu_bf16() is False  # it began in fp32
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
