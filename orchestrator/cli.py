"""The command line. Each command only calls the Python function of the same name."""

import errno
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from .. import orchestrator
from ..data.errors import InputError
from .execution.interrupts import on_interrupt

FAILED, BAD_INPUT = 1, 2
_MOST_PROBLEMS_SHOWN = 200

app = typer.Typer(
    help="Find out which part of an image data set to augment, and when, without leaking test images.",
    epilog="Example: augsweep demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `export` wrote.")]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column, or path pattern, with the class.")]
Gpus = Annotated[int | None, typer.Option(min=0, help="How many GPUs to use; 0 for the CPU. Default: all visible.")]
OneGpu = Annotated[int | None, typer.Option("--gpus", min=0, help="0 for the CPU. Default: the emptiest GPU.")]
Groups = Annotated[list[str] | None, typer.Option(help="A column or path pattern for patients, or none.")]
Site = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column, or path pattern, with the hospital.")]
RowFilter = Annotated[list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Use only such rows of the table.")]
SkipUnreadable = Annotated[bool, typer.Option("--skip-unreadable", help="Leave out images that can't be decoded.")]
TrialsPerGpu = Annotated[int | None, typer.Option(min=1, help="How many trials share a GPU.")]


@app.command(epilog="Example: augsweep demo my-demo")
def demo(study: StudyFolder = Path("demo-study")) -> None:
    """Run a small whole study on synthetic tiles, offline."""
    raise typer.Exit(FAILED if orchestrator.demo(study).unfinished else 0)


@app.command(epilog=r"Example: augsweep init bladder --images tiles/ --group '(P\d+)_'")
def init(
    study: StudyFolder,
    images: Annotated[Path, typer.Option(help="The data set's folder, its table, or a Parquet or .npz of images.")],
    preset: Annotated[
        str, typer.Option(help="paper: its 220 runs; quick: frozen encoders, in minutes; modern: AdamW fine-tuning.")
    ] = "paper",
    group: Groups = None,
    label: Label = None,
    path: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column with the files, or a template like {id}.png.")
    ] = None,
    site: Site = None,
    rows: RowFilter = None,
    skip_blank: Annotated[
        bool, typer.Option("--skip-blank", help="Leave out images with no label or patient.")
    ] = False,
) -> None:
    """Work out how the data lies, and write a commented study.toml."""
    orchestrator.init(
        study,
        images,
        preset=preset,
        group=group or (),
        label=label,
        site=site,
        path=path,
        rows=rows or (),
        skip_blank=skip_blank,
    )


@app.command(epilog="Example: augsweep plan bladder")
def plan(study: StudyFolder, gpus: Gpus = None, trials_per_gpu: TrialsPerGpu = None) -> None:
    """Check the data, and show the splits, leaks, trials, time and disk."""
    orchestrator.plan(study, gpus=gpus, trials_per_gpu=trials_per_gpu)


@app.command(epilog="Example: augsweep run bladder --only strategy=C,E --only fold=3")
def run(
    study: StudyFolder,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXIS=VALUE", help="Pick trials by strategy, model, fold, repeat, augmentation or budget."
        ),
    ] = None,
    gpus: Gpus = None,
    trials_per_gpu: TrialsPerGpu = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use the Ray cluster whose head is at HOST:PORT, or auto.")
    ] = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the cluster to offer what is asked.")
    ] = 0,
    yes: Annotated[bool, typer.Option("--yes", help="Let a changed study set finished trials aside.")] = False,
) -> None:
    """Run whatever is missing or failed. This is also resume."""
    outcome = orchestrator.run(
        study, only=only or (), gpus=gpus, trials_per_gpu=trials_per_gpu, ray=ray, wait=wait, yes=yes
    )
    raise typer.Exit(FAILED if outcome.unfinished else 0)


@app.command(epilog="Example: augsweep status bladder --json")
def status(study: StudyFolder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the matrix at a glance, and why each failure failed."""
    summary = orchestrator.status(study, quiet=as_json)
    if as_json:
        print(json.dumps(summary, indent=1))
    raise typer.Exit(FAILED if summary["counts"]["failed"] else 0)


@app.command(epilog="Example: augsweep report bladder")
def report(study: StudyFolder) -> None:
    """Write report/index.html and the tables behind it."""
    orchestrator.report(study)


@app.command(epilog="Example: augsweep export bladder --out bladder-model")
def export(
    study: StudyFolder,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new folder.")],
    strategy: Annotated[str | None, typer.Option(help="Default: the recommended one, which is never F.")] = None,
    model: Annotated[str | None, typer.Option(help="Default: the strategy's best.")] = None,
    fold: Annotated[int | None, typer.Option(help="Default: an ensemble of all folds.")] = None,
    repeat: Annotated[int, typer.Option(help="The repeat whose folds are used.")] = 1,
    augmentation: Annotated[str | None, typer.Option(help="Default: the recommended set.")] = None,
) -> None:
    """Write a model to keep, and say which was chosen and why."""
    orchestrator.export(study, out, strategy=strategy, model=model, fold=fold, repeat=repeat, augmentation=augmentation)


@app.command(epilog="Example: augsweep predict bladder-model new-tiles/ --out labels.csv")
def predict(
    model: ModelFolder,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="An image, or a folder of them.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the predictions.")],
    tta: Annotated[bool, typer.Option("--tta", help="Average each image's 8 views.")] = False,
    gpus: OneGpu = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Label images with an exported model."""
    orchestrator.predict(model, images, out, tta=tta, gpus=gpus, skip_unreadable=skip_unreadable)


@app.command(epilog="Example: augsweep evaluate bladder-model other-hospital/ --out scores/")
def evaluate(
    model: ModelFolder,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="Class folders, or a table of labelled images.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the page and the tables.")],
    group: Groups = None,
    label: Label = None,
    rows: RowFilter = None,
    gpus: OneGpu = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Score an exported model on labelled images, with intervals."""
    orchestrator.evaluate(
        model, images, out, group=group, label=label, rows=rows or (), gpus=gpus, skip_unreadable=skip_unreadable
    )


@app.command(epilog="Example: augsweep ui bladder --port 5001")
def ui(
    study: StudyFolder,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 5000, or any that is free.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open MLflow's UI on the study."""
    orchestrator.ui(study, port=port, browser=browser)


@app.command(epilog="Example: augsweep audit downloaded-tiles/ --out audit/")
def audit(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="Image folders, a manifest, or a table with lineage.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the page and the tables.")],
    group: Groups = None,
    split: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column, or path pattern, with the split.")
    ] = None,
    site: Site = None,
    path_column: Annotated[str | None, typer.Option(help="The table's column with the files, or a template.")] = None,
    label_column: Annotated[str | None, typer.Option(help="Its column with the class.")] = None,
    rows: RowFilter = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Find the leaks that a data set already has. Exits 1 on a leak."""
    found = orchestrator.audit(
        path,
        out,
        group=group,
        split=split,
        site=site,
        rows=rows or (),
        path_column=path_column,
        label_column=label_column,
        skip_unreadable=skip_unreadable,
    )
    raise typer.Exit(FAILED if found.leaks else 0)


@app.command(epilog="Example: augsweep screen bladder")
def screen(
    study: StudyFolder,
    features: Annotated[
        str | None, typer.Option(help="pixels, or a pretrained model. Default: MobileNetV3 if the study is pretrained.")
    ] = None,
    train_images: Annotated[int | None, typer.Option(min=2, help="How many to train on. Default: up to 300.")] = None,
    gpus: OneGpu = None,
) -> None:
    """Tell which transforms keep the label, with a quick linear model."""
    orchestrator.screen(study, features=features, train_images=train_images, gpus=gpus)


@app.command(epilog="Example: augsweep node 10.0.0.1:6379 --head")
def node(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="The head's HOST:PORT.")],
    head: Annotated[bool, typer.Option("--head", help="Be the head.")] = False,
    cpus: Annotated[int | None, typer.Option(min=0, help="How many cores to offer. Default: all usable.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="How many GPUs to offer. Default: all visible.")] = None,
) -> None:
    """Be a node of a Ray cluster for `run --ray`, until stopped. Needs RAY_AUTH_TOKEN."""
    orchestrator.node(address, head=head, cpus=cpus, gpus=gpus)


def main() -> None:
    def interrupt(number: int) -> NoReturn:
        sys.exit(128 + number)

    try:
        with on_interrupt(interrupt):
            app(prog_name="augsweep")
    except InputError as error:
        _refuse(error.problems)
    except OSError as error:
        advice = " Make room, then run the same command again." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        _refuse([f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.{advice}"])


def _refuse(problems: Sequence[str]) -> NoReturn:
    from .console.terminal import Terminal

    terminal = Terminal(stderr=True)
    shown = problems[:_MOST_PROBLEMS_SHOWN] if terminal.is_terminal else problems
    for problem in shown:
        terminal.say(f"Error: {problem}", "red")
    if len(shown) < len(problems):
        terminal.say(f"... and {len(problems) - len(shown):,} more. Add 2>problems.txt to the command to get them all.")
    sys.exit(BAD_INPUT)
