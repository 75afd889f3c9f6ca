"""`augsweep export`."""

from pathlib import Path

from ...analysis.text import answer
from ...analysis.text.model_card import honest_score, model_card
from ...analysis.text.wording import named
from ...data.errors import InputError, counted
from ...data.files import publishing
from ..config.settings_file import read_settings
from ..console.terminal import Terminal
from ..reporting.exporting import choose_trials, write_model
from ..reporting.gathering import load_finished
from ..store.study import Study, StudyPath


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
    asked = {"strategy": strategy, "model": model, "fold": fold, "repeat": repeat, "augmentation": augmentation}
    wanted = {axis: [str(value)] for axis, value in asked.items() if value is not None}
    choice, members = choose_trials(opened, matrix, records, wanted)
    with publishing(target) as folder:
        write_model(folder, opened, matrix, {trial: records[trial] for trial in members})
        (folder / "README.md").write_text(model_card(choice, len(members)), "utf-8")
    what = f"fold {fold}" if fold else f"an ensemble of {counted(len(members), 'fold')}"
    if variant := members[0].variant:
        what += f" ({variant})"
    terminal.say(f"Wrote {choice.model} with {named(choice.strategy)}, {what}, to {out}.", "bold")
    terminal.say(" ".join([choice.why, *honest_score(choice)]))
    for caution in answer.cautions(choice.findings):
        terminal.warn(caution)
    if changed := matrix.changes_to(read_settings(opened.settings_file)):
        terminal.warn(f"The model is of the last run. study.toml has changed since: {'; '.join(changed)}.")
    return target
