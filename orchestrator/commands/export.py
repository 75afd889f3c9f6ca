"""`augsweep export`."""

import shutil
import tempfile
from pathlib import Path

from ...analysis.stats.findings import Findings, best_model
from ...analysis.stats.overview import overview
from ...analysis.stats.sets import set_sentences
from ...analysis.text import answer
from ...analysis.text.model_card import honest_score, model_card
from ...analysis.text.wording import named
from ...data.errors import InputError, counted, some
from ...data.strategies import CONTROLS
from ...training.kept_model import KeptModel
from ..console.terminal import Terminal
from ..reporting.gathering import gather, load_finished
from ..store.matrix import select
from ..store.study import Study, StudyPath
from ..store.trials import WEIGHTS
from ..tracking.flavor import add_pyfunc_flavor


def export(
    study: StudyPath,
    out: StudyPath,
    *,
    strategy: str | None = None,
    model: str | None = None,
    fold: int | None = None,
    repeat: int = 1,
    augmentation: str | None = None,
    quiet: bool = False,
) -> Path:
    """Write the recommended strategy's best model, or the named ones, as an ensemble of its folds or one `fold`."""
    terminal, opened, target = Terminal(quiet=quiet), Study.open(study), Path(out).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{out} already exists. Choose another folder, or delete it.")
    matrix, records = load_finished(opened)
    named_axes = {"strategy": strategy, "model": model, "fold": fold, "repeat": repeat, "augmentation": augmentation}
    try:
        wanted = select(matrix.trials, {axis: value for axis, value in named_axes.items() if value is not None})
    except InputError as error:
        raise InputError(
            *(problem.replace("--only ", "--").replace("=", " ", 1) for problem in error.problems)
        ) from None
    if wanted[0].strategy in CONTROLS:
        raise InputError(f"{wanted[0].strategy} is a control, which is only there to be compared with. Export C.")
    whole = overview(gather(opened, matrix, records))
    if not (findings := whole.by_set.get(wanted[-1].augmentation) if augmentation else whole.main):
        raise InputError(f"No trial with the augmentation set {augmentation} has finished.")
    strategy, model, why, is_selected = _choose(findings, strategy and wanted[0].strategy, model and wanted[0].model)
    if not augmentation and strategy != "B":
        why = " ".join([why, *set_sentences(whole.sets, list(whole.by_set))[:1]])
        is_selected |= findings.evidence.augmentation != next(iter(whole.by_set))
    key = findings.evidence.key(strategy, model)
    members = [
        trial
        for trial in matrix.trials
        if (trial.strategy, trial.model, trial.augmentation, trial.budget) == key
        and trial.repeat == repeat
        and fold in (None, trial.fold)
    ]
    if lacking := [t for t in members if records[t].state != "finished" or not (records[t].folder / WEIGHTS).exists()]:
        raise InputError(f"There are no finished weights for {some(lacking)}. Run them, or choose a fold with --fold.")

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        (folder := Path(scratch) / "model").mkdir()
        names = [f"fold-{trial.fold}.safetensors" for trial in members]
        for trial, name in zip(members, names, strict=True):
            shutil.copyfile(records[trial].folder / WEIGHTS, folder / name)
        precision = matrix.settings["training"]["precision"]
        trained_on = [records[trial].facts["hardware"] for trial in members]
        cpu_bf16 = any(hardware["precision"] == "bf16" and not hardware["gpu"] for hardware in trained_on)
        spec, bits = matrix.models[model], matrix.dataset["bits"]
        kept = KeptModel(folder, spec, matrix.classes, names, bits, precision, cpu_bf16)
        kept.save()
        add_pyfunc_flavor(kept)
        (folder / "README.md").write_text(model_card(findings, strategy, model, len(names), why, is_selected), "utf-8")
        folder.rename(target)
    what = f"fold {fold}" if fold else f"an ensemble of {counted(len(names), 'fold')}"
    what += f" ({members[0].variant})" if members[0].variant else ""
    terminal.say(f"Wrote {model} with {named(strategy)}, {what}, to {out}.", "bold")
    terminal.say(" ".join([why, *honest_score(findings, strategy, model, is_selected)]))
    for caution in answer.cautions(findings):
        terminal.warn(caution)
    return target


def _choose(findings: Findings, strategy: str | None, model: str | None) -> tuple[str, str, str, bool]:
    """The strategy, the model, why, and whether test scores chose them."""
    if strategy:
        why, is_selected = f"Strategy {strategy} was asked for.", False
    elif findings.choice:
        strategy, why, is_selected = findings.choice.strategy, answer.reason(findings), not findings.choice.is_default
    else:
        raise InputError("Only F has results, and it leaks. To export it all the same, add --strategy F.")
    models = set(findings.cells.loc[findings.cells["strategy"] == strategy, "model"])
    if not models or (model and model not in models):
        raise InputError(f"No trial of strategy {strategy}{f' with {model}' if model else ''} has finished.")
    if model or len(models) == 1:
        return strategy, model or models.pop(), why, is_selected
    model = best_model(findings.cells, strategy)
    return strategy, model, f"{why} Of its {len(models)} models, {model} had the best test accuracy.", True
