"""An exported model's card."""

import re

from ...data.errors import counted
from ...training.recipe import ModelSpec
from ..stats.findings import CELL
from . import answer, trouble
from .elsewhere import external_scores_in_words
from .methods import methods
from .model_choice import ModelChoice
from .wording import METRIC_NAMES, named, with_interval


def honest_score(choice: ModelChoice) -> list[str]:
    """Say what may be claimed for the model, and what may not."""
    findings, strategy, model = choice.findings, choice.strategy, choice.model
    said = [answer.score_in_words(findings, strategy, model, choice.is_selected)]
    if findings.cell(strategy, model)["leak"] == "test":
        said.append("That score is not honest: the test part shared images or patients with training.")
    if not findings.has_learnt:
        said.append(f"{trouble.failure(findings)} Do not rely on this one.")
    return [*said, *external_scores_in_words(findings, strategy, model)]


def model_card(choice: ModelChoice, members: int) -> str:
    findings, strategy, model = choice.findings, choice.strategy, choice.model
    cell, evidence = findings.cell(strategy, model), findings.evidence
    scores = findings.summary.merge(findings.judged.query("strategy == @strategy and model == @model")[CELL])
    rows = scores.set_index("metric").loc[evidence.design.headline_metrics].to_dict("index")
    kind = (
        "one fold's weights" if members == 1 else f"an ensemble that averages the logits of {counted(members, 'fold')}"
    )
    limit = (
        "The score is the mean over all folds' models; this one's own may differ."
        if members == 1
        else "The score is that of single folds. The ensemble has seen the study's images, so they can't test it."
    )
    paragraphs = [
        f"# {_text(model)}, trained with strategy {named(strategy, cell['leak'])}",
        _text(f"From the study {evidence.name}: {kind}. {choice.why}"),
        _text(f"Classes, in the order of the outputs: {', '.join(evidence.design.classes)}."),
        "## Score",
        _text(" ".join([*honest_score(choice), limit])),
        "| metric | % (95 % interval) |\n|---|---|\n"
        + "\n".join(
            f"| {METRIC_NAMES[str(n)]} | {with_interval(r['estimate'], r['low'], r['high'])} |" for n, r in rows.items()
        ),
        "## Limits",
        *map(_text, answer.cautions(findings)),
        "For research only. Images from other scanners, stains or populations may score much lower.",
        "## Licence",
        _text(_licence(evidence.design.models[model])),
        "## Use",
        "```sh\naugsweep predict MODEL IMAGES --out predictions.csv\n```",
        'With augsweep installed, `mlflow.pyfunc.load_model(MODEL).predict({"path": [...]})` works too. '
        "model.json has the classes and the preprocessing.",
        "## Methods",
        *map(_text, methods(findings)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _licence(spec: ModelSpec) -> str:
    if not spec.weights:
        return "It was trained from random weights, so no encoder's licence applies."
    stated = f"whose licence is {spec.licence}" if spec.licence else "whose licence is not stated in its files"
    return (
        f"It holds weights of {spec.name}, {stated}. Check its publisher's terms before you share it or sell its use."
    )


def _text(text: str) -> str:
    """Keep names from being read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>&$~|]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
