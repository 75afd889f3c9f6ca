import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from rich.console import Console
from typer.testing import CliRunner

from augsweep import orchestrator
from augsweep.orchestrator import InputError, demo, init, plan, run, status
from augsweep.orchestrator.cli import app
from augsweep.orchestrator.config.settings import Settings
from augsweep.orchestrator.config.settings_file import read_settings
from augsweep.orchestrator.console.displays import matrix_view
from augsweep.orchestrator.store.trials import Trial
from helpers import cli, write_images, write_study

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", [command.callback.__name__ for command in app.registered_commands])
def test_each_command_has_an_example_and_a_function(name):
    assert f"Example: augsweep {name}" in CliRunner().invoke(app, [name, "--help"]).output
    assert callable(getattr(orchestrator, name))


def test_help_and_status_import_nothing_heavy(reference):
    heavy = "{'torch', 'pandas', 'ray', 'mlflow'}"
    code = f"import sys, augsweep.orchestrator.cli as c; c.orchestrator.status(sys.argv[1], quiet=True); print({heavy} & set(sys.modules))"  # noqa: E501
    assert subprocess.check_output([sys.executable, "-c", code, reference], text=True) == "set()\n"


def test_init_writes_the_papers_settings(tiles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiles, 'it\'s "here"')
    file = init("a/study", 'it\'s "here"', group=r"(P\d+)_", quiet=True)
    settings = read_settings(file)
    found = {"manifest": "manifest.csv", "path_column": "path", "label_column": "label", "group": r"(P\d+)_"}
    assert settings.model_dump() == Settings(data={"images": '../../it\'s "here"'} | found).model_dump()
    training = settings.training
    assert (training.learning_rate, training.momentum, training.weight_decay) == (1e-4, 0.9, 1e-4)
    assert (training.batch_size, training.max_epochs, training.patience, training.pretrained) == (10, 50, 5, True)
    assert status("a/study", quiet=True)["runs"] == {"finished": 0, "total": 220}
    with pytest.raises(InputError, match="already exists"):
        init("a/study", tiles)
    file.write_text(file.read_text().replace("# An aug", "#").replace("\n# ", "\n"))
    assert read_settings(file).training.weights == {"resnet101": "resnet101.pth"}  # every example is valid


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_people_type_them(tmp_path, encoding):
    typed = (
        "[data]\r\nimages = 'Données'\r\npositive = 1\r\n[matrix]\r\nmodels = 'googlenet'\r\nstrategies = ['e', 'none']"
    )
    (tmp_path / "study.toml").write_bytes(typed.encode(encoding))
    found = read_settings(tmp_path / "study.toml")
    assert (found.data.images, found.data.positive) == ("Données", "1")
    assert (found.matrix.models, found.matrix.strategies) == (("googlenet",), ("B", "E"))


def test_bad_input_exits_2_naming_everything_without_a_traceback(tmp_path):
    write_images(tmp_path / "images", ["a/1.png", "b/2.png"])
    (tmp_path / "images/a/[red]broken.png").write_text("")
    (tmp_path / "study.toml").write_text(
        "folds = 3\n[data]\nimages = 'images'\n[matrix]\nmodels = ['googelnet']\nstrategies = ['G']\n"
        "[training]\nlearnig_rate = 1\nbatch_size = 0\n"
    )
    done = cli("run", tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    for expected in (
        "folds belongs under [matrix]",
        "Did you mean 'learning_rate'?",
        "training.batch_size = 0: input should be greater",
        "there is no strategy 'G'",
        "Did you mean 'googlenet'?",
        "a/[red]broken.png: it is not",
    ):
        assert expected in done.stderr


@pytest.mark.parametrize(("only", "message"), [("fold=9", "no fold '9'"), ("stratgy=A", "Did you mean 'strategy'")])
def test_only_refuses_what_matches_nothing(study, only, message):
    with pytest.raises(InputError, match=message):
        run(study, only=[only], quiet=True)


def test_one_class_is_refused(tiles, tmp_path):
    with pytest.raises(InputError, match="only the class 'synthetic_benign'"):
        plan(write_study(tmp_path, tiles, data={"exclude": ["synthetic_tumour"]}), quiet=True)


def test_plan_shows_leaks_and_estimates_and_starts_no_trial(tiles, tmp_path):
    study = write_study(tmp_path, tiles, matrix={"split_by": "image"})
    preview = plan(study, quiet=True)
    assert (len(preview.to_run), preview.runs) == (18, 33)
    assert set(preview.splits["leak"]) == {"test"} and "every strategy leaks" in preview.warnings[0]
    assert 0 < preview.seconds[0] <= preview.seconds[1] and 0 < preview.disk_bytes[0] < preview.disk_bytes[1]
    assert not (study / "trials").exists()


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (("idc", "non_idc"), "idc"),
        (("abnormal", "normal"), "abnormal"),
        (("0", "1"), "1"),
        (("01_TUMOR", "02_STROMA"), "01_TUMOR"),
        (("benign", "tumour"), "tumour"),
    ],
)
def test_the_default_positive_class_is_the_disease(tmp_path, classes, positive, capsys):
    images = write_images(tmp_path / "images", [f"{name}/{number}.png" for name in classes for number in range(3)])
    plan(write_study(tmp_path / "study", images))
    assert f"Sensitivity is about {positive!r}" in capsys.readouterr().out


def test_the_matrix_has_a_mark_for_each_trial():
    states = dict(
        zip((Trial("C", "[b]", fold, 1) for fold in range(3)), ["finished", "running", "failed"], strict=True)
    )
    Console(file=(shown := io.StringIO())).print(matrix_view(states))
    assert shown.getvalue().split("\n")[2].split() == ["[b]", "#>x"]


def test_the_demo_runs_all_ways_on_tiles_labelled_synthetic(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("augsweep.orchestrator.commands.demo._PATIENTS", 5)
    monkeypatch.setattr("augsweep.orchestrator.commands.demo._TILES_PER_PATIENT", 2)
    results = demo(tmp_path / "demo").results
    assert results.groupby(["strategy", "test_set"]).size().tolist() == [5] * 11
    assert "synthetic" in capsys.readouterr().out
    with pytest.raises(InputError, match="is not a demo"):
        demo(tmp_path)


def test_the_wheel_holds_every_source_file(tmp_path):
    packages = ("analysis", "data", "orchestrator", "training")
    for name in packages:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {f"augsweep/{f.relative_to(tmp_path)}" for name in packages for f in (tmp_path / name).rglob("*.*")}
    code = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    assert expected <= set(zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist())
