"""Augmentation sets, controls and budgets, through the real scheduler, MLflow and report."""

import json
import random
import shutil

import pandas as pd
import pytest
from PIL import Image

from augsweep.analysis.report.document import Figure
from augsweep.analysis.report.sections import compose
from augsweep.analysis.stats.overview import overview
from augsweep.data.parallel import silently
from augsweep.orchestrator import InputError, export, plan, run, status
from augsweep.orchestrator.config.settings_file import read_settings
from augsweep.orchestrator.execution.jobs import make_jobs
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.reporting.gathering import gather, load_finished
from augsweep.orchestrator.store.study import Study
from helpers import mlflow_runs, trial_files, write_study

FUNCTION = "def dim(images, draws):\n    return images * (1 - draws[:, :1, None, None] / 4)\n"
MATRIX = {"controls": ["duplicates", "by_image", "more_images"], "budgets": [2, 6, "all"], "budget_samples": 24}
SETS = {"mine": {"copies": 9, "rotate": 20, "stain": True, "function": "mine.py:dim"}}


def widen(study, tiles, **training):
    (study / "mine.py").write_text(FUNCTION)
    return write_study(study, tiles, matrix=MATRIX, augmentations=SETS, training=training)


@pytest.fixture(scope="module")
def wide(reference, tiles, tmp_path_factory):
    """Read-only: the reference study, with all of them added."""
    study = widen(shutil.copytree(reference, tmp_path_factory.mktemp("wide") / "study"), tiles)
    outcome = run(study, quiet=True)
    assert (len(outcome.finished), outcome.unfinished) == (3 * (5 + 3 + 2 * 3), {})
    return study


def fold_one(study, name, file="samples"):
    [folder] = study.glob(f"trials/{name}-r1-f1-*")
    return pd.read_parquet(folder / f"{file}.parquet")


def test_only_the_new_trials_ran_and_each_run_is_tracked_once(wide, reference):
    assert trial_files(reference, "result.json").items() < trial_files(wide, "result.json").items()
    results, keys = pd.read_csv(wide / "results.csv", dtype=str), ["strategy", "test_set", "augmentation", "budget"]
    tracked = [[found.data.params[key] for key in [*keys, "fold"]] for found in mlflow_runs(wide, view=3)]
    assert sorted(tracked) == sorted(results[[*keys, "fold"]].to_numpy().tolist()) and len(tracked) == 3 * (
        11 + 9 + 6 + 12
    )
    summary = pd.read_csv(wide / "report/summary.csv", dtype=str).query("metric == 'accuracy'").set_index(keys)
    pooled = results.astype({"accuracy": float}).groupby(keys)["accuracy"].mean()
    assert summary["estimate"].astype(float).sort_index().tolist() == pytest.approx(pooled.tolist())
    leaks = results.groupby("strategy")["leak"].agg(set)
    assert [leaks[f"C-{name}"] for name in ("duplicates", "by-image", "more-images")] == [{"none"}, {"test"}, {"none"}]


def test_a_set_changes_what_is_trained_and_validated_on_but_not_the_test_views(wide):
    def logits(name):
        return fold_one(wide, name, "predictions").set_index(["path", "view"]).filter(like="logit_")

    assert fold_one(wide, "C-small_cnn-mine").groupby("part")["view"].max().to_dict() == {
        "train": 9,
        "validation": 0,
        "test": 7,
    }
    assert logits("C-small_cnn-mine").index.equals(logits("C-small_cnn").index)
    assert (
        len(
            {
                logits(name).to_numpy().tobytes()
                for name in ("C-small_cnn", "C-small_cnn-mine", "C-duplicates-small_cnn")
            }
        )
        == 3
    )
    histories = [
        json.loads(next(wide.glob(f"trials/A-small_cnn{n}-r1-f1-*/result.json")).read_text()) for n in ("", "-mine")
    ]
    assert [h["history"][0]["train_loss"] for h in histories] == [histories[0]["history"][0]["train_loss"]] * 2
    assert histories[0]["history"][0]["val_loss"] != histories[1]["history"][0]["val_loss"]
    assert histories[0]["kept_epoch"] == histories[1]["kept_epoch"]  # so the weights are the same
    assert logits("A-small_cnn-mine").equals(logits("A-small_cnn"))


def test_budgets_share_their_images_between_strategies_and_sets(wide):
    def trained(name):
        return fold_one(wide, name).query("part == 'train'")

    few = [trained(f"{name}2_images") for name in ("B-small_cnn-", "C-small_cnn-", "C-small_cnn-mine_")]
    assert [(len(t), t["view"].nunique(), t["label"].nunique()) for t in few] == [(24, 1, 2), (24, 8, 2), (24, 12, 2)]
    assert set(few[0]["path"]) == set(few[2]["path"]) < set(trained("C-small_cnn-6_images")["path"])


def test_the_report_has_a_section_and_a_sentence_for_each(wide):
    page, answer = (
        (wide / "report/index.html").read_text(),
        json.loads((wide / "report/report.json").read_text())["answer"],
    )
    assert all(f">{title}</h2>" in page for title in ("Augmentation sets", "Controls", "Budgets"))
    for start in ("No augmentation set", *(f"Of the gap between {letter}" for letter in "CFE"), "With mine, 2 images"):
        assert sum(sentence.startswith(start) for sentence in answer) == 1
    assert all((wide / f"report/figures/{name}.svg").exists() for name in ("budgets", "budget_curves", "newly_right"))


@pytest.mark.parametrize("seed", range(10))
def test_any_part_of_the_matrix_can_be_reported(wide, seed):
    (matrix, records), rng = load_finished(Study(wide)), random.Random(seed)
    arms = sorted({(trial.strategy, trial.variant) for trial in records})
    arms = [*rng.sample(arms, 1 + seed), rng.choice([arm for arm in arms if len(arm[0]) == 1])]
    kept = {t: r for t, r in records.items() if (t.strategy, t.variant) in arms and (t.fold == 1 or rng.random() < 0.6)}
    document = compose(overview(gather(Study(wide), matrix, kept)))
    assert f"{len(kept)} of 60 trials" in document.cautions[0]
    assert len(document.attachments["summary.csv"].drop_duplicates(["strategy", "augmentation", "budget"])) == len(
        set(arms)
    )
    for section in document.sections[2:5]:
        assert all(part.draw().axes for part in section.parts if isinstance(part, Figure))


def test_controls_alone_give_results_but_no_report(wide, tmp_path, no_ray):
    study = shutil.copytree(wide, tmp_path / "study")
    for folder in study.glob("trials/?-small*"):
        shutil.rmtree(folder)
    assert len(run(study, only={"strategy": "C-duplicates"}, quiet=True).results) == 18
    with pytest.raises(InputError, match="no finished trials yet but controls"):
        export(study, tmp_path / "model")


def test_the_control_without_validation_follows_c_when_the_cap_rises(wide, tiles, tmp_path):
    study = widen(shutil.copytree(wide, tmp_path / "study"), tiles, max_epochs=9)
    outcome = run(study, only={"strategy": "C-more-images"}, quiet=True)
    assert [trial.strategy for trial in outcome.finished] == ["C"] * 3 + ["C-more-images"] * 3
    rows = outcome.results.query("test_set == 'original' and budget == 'all' and augmentation == 'flips_turns'")
    lead, control = (rows[rows["strategy"] == letter] for letter in ("C", "C-more-images"))
    assert control["epochs"].tolist() == lead["kept_epoch"].tolist() and control["epochs"].max() > 2
    assert control["val_accuracy"].isna().all()


def test_a_model_of_any_set_can_be_exported(wide, tmp_path):
    model = export(wide, tmp_path / "model", augmentation="mine", strategy="C", fold=1, quiet=True)
    [trained] = wide.glob("trials/C-small_cnn-mine-r1-f1-*/weights.safetensors")
    assert [file.read_bytes() for file in model.glob("*.safetensors")] == [trained.read_bytes()]


def test_an_edited_function_is_named_but_other_line_ends_change_nothing(wide, tmp_path, no_ray):
    study = shutil.copytree(wide, tmp_path / "study")
    (study / "mine.py").write_bytes(FUNCTION.replace("\n", "\r\n").encode("utf-8-sig"))
    assert plan(study, quiet=True).to_run == []
    assert Image.open(study / "augmentations.png").height > 6 * 112
    (study / "mine.py").write_text(FUNCTION.replace("4", "5"))
    with pytest.raises(InputError, match=r"21 finished trials would be set aside\. Changed: mine's function"):
        run(study, quiet=True)


def test_b_trains_once_for_all_sets_and_the_default_matrix_stays(wide, tmp_path):
    made = make_plan(Study.open(wide), silently)
    jobs = make_jobs(made, [t for t in made.matrix.trials if t.fold == 1 and t.budget == "all"])
    assert sorted("".join(trial.strategy for trial in job.trials) for job in jobs)[:2] == ["ABA", "C-by-image"]
    (tmp_path / "study.toml").write_text('[data]\nimages = "x"')
    assert status(tmp_path, quiet=True)["runs"]["total"] == 220


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[augmentations.a]\nrotation = 5", "augmentations.a.rotation is not a setting. Did you mean 'rotate'"),
        ("[augmentations.a]\nshift = 4", "augmentations.a.shift = 4: input should be less than or equal to 0.5"),
        ("[augmentations.a]\ncopies = 3\nblur = false", "augmentations.a has no transform"),
        ("[augmentations]\nflip = true", r"a set is a table headed \[augmentations.NAME\]"),
        ("[training]\nflip = true", r"belongs under \[augmentations.NAME\]"),
        ('[augmentations."../a"]\nflip = true', "may have only letters"),
        ("[augmentations.Flips_Turns]\nflip = true", "is taken"),
        ('[augmentations.a]\nfunction = "mine"', "my_transforms.py:name"),
        ('[matrix]\naugmentations = ["stian"]\n[augmentations.stain]\nstain = true', "Did you mean 'stain'"),
        ('[matrix]\ncontrols = "dupes"', "there is no control 'dupes'"),
        ('[matrix]\ncontrols = "duplicates"\nbudgets = 10', "the matrix needs both"),
        ("[matrix]\nbudgets = [0.5]", "0.5 is neither a number of images"),
        ('[matrix]\nbudgets = [10]\nstrategies = "F"', "has neither"),
        ("[matrix]\nbudgets = [10, 50]\nbudget_samples = 20", "at least the largest budget, 50"),
    ],
)
def test_a_faulty_setting_is_named(tmp_path, text, message):
    (file := tmp_path / "study.toml").write_text(f'[data]\nimages = "x"\n{text}')
    with pytest.raises(InputError, match=message):
        read_settings(file)


def test_the_new_settings_as_people_type_them(tmp_path):
    typed = 'controls = ["C-by-image", "More images"]\nbudgets = ["10", 200, "All"]\n[augmentations.a]\nrotate = true'
    (file := tmp_path / "study.toml").write_text(f'[data]\nimages = "x"\n[matrix]\n{typed}')
    found = read_settings(file)
    assert (found.matrix.controls, found.matrix.budgets) == (("by_image", "more_images"), ("all", "200", "10"))
    assert (found.augmentations["a"].rotate, found.matrix.samples_per_budget) == (180, 1600)
