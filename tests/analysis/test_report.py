"""Reports of simulated studies."""

import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from simulations import SCENARIOS, simulate

from augsweep.analysis import answer
from augsweep.analysis.evidence import Evidence
from augsweep.analysis.findings import analyse
from augsweep.analysis.methods import methods
from augsweep.analysis.paper import beside_the_paper
from augsweep.analysis.report.document import Figure, write_document
from augsweep.analysis.report.sections import compose
from augsweep.data.strategies import PARTS, STRATEGIES
from augsweep.orchestrator.settings import Settings

CLASSES = ["=cmd|'/c calc'!A1", "<script>$x_1$ & 50% \\input{x}"]
COUNTS = [
    f"{part}_{kind}"
    for part in (*PARTS, "shared_train_test", "shared_train_validation")
    for kind in ("samples", "images", "units")
]
SECONDS = {"A": 20, "B": 10, "C": 80, "D": 90, "E": 95, "F": 95}


def evidence(gains, models=("model",), patients=90, change=lambda cases: cases):
    by_model = {model: simulate(SCENARIOS["usual"], patients, 0, gains) for model in models}
    first = next(iter(by_model[models[0]].values())).test_set("original")
    paths = np.array([f"{number}.png" for number in first.image])
    images = pd.DataFrame(
        {"path": paths, "label": np.array(CLASSES)[first.label], "unit": [f"@p{u}" for u in first.unit]}
    )

    def predictions(strategy, model):
        cases = change(by_model[model][strategy])
        logits = {f"logit_{name}": column for name, column in zip(CLASSES, cases.logits.T, strict=True)}
        return pd.DataFrame({"path": paths[cases.image], "view": cases.view, "repeat": 1, "fold": cases.fold} | logits)

    trials = pd.DataFrame(
        [{"strategy": s, "model": m, "repeat": 1, "fold": f} for s in gains for m in models for f in range(1, 6)]
    )
    ways = pd.DataFrame(
        {
            "strategy": s,
            "test_set": name,
            "leak": STRATEGIES[s].leak,
            "train_seconds": SECONDS[s],
            "accuracy": 0.85 + gains[s],
        }
        for s in gains
        for name in STRATEGIES[s].test_sets
    )
    runs = trials.merge(ways).assign(epochs=2, augmentation="flips_turns", budget="all", hardware="a CPU")
    runs["val_accuracy"] = (
        runs["accuracy"] + 0.001 * runs["fold"] + (0.08 + 0.002 * runs["fold"]) * (runs["strategy"] == "E")
    )
    curves = trials.merge(pd.DataFrame({"epoch": [1, 2]}), how="cross")
    return Evidence(
        name="<b>study</b>",
        settings=Settings(data={"images": "x"}, training={"learning_rate": 0.003}).decisive(),
        models={model: {"image_size": 64, "pretrained": True} for model in models},
        classes=CLASSES,
        positive=CLASSES[1],
        has_groups=True,
        has_given_folds=False,
        family_source="search",
        copies=0,
        images=images,
        planned=trials,
        runs=runs,
        trials=trials.assign(augsweep="1", torch="2", **dict.fromkeys(COUNTS, 1)),
        epochs=curves.assign(train_loss=0.5, train_accuracy=0.8, val_loss=0.6, val_accuracy=0.7),
        predictions=predictions,
    )


LIKE_THE_PAPER = {"A": -0.15, "B": -0.15, "C": 0, "D": 0, "E": 0, "F": 0.13}


def test_clear_effects_are_named_and_set_beside_the_papers():
    findings = analyse(evidence(LIKE_THE_PAPER))
    assert answer.headline(findings) == "Split first, then augment only the training part (strategy C)."
    said = " ".join(answer.sentences(findings))
    assert "training part helped: +1" in said and "(F) flattered test accuracy by +1" in said
    verdicts = beside_the_paper(findings)["verdict"].tolist()
    assert verdicts == ["agrees", "inconclusive", "agrees", "agrees", "agrees", "inconclusive"]
    assert "learning rate 0.003" in methods(findings) and "in C, only the training part" in methods(findings)
    points = findings.cells.query("strategy != 'F'")
    [cost] = findings.costs.query("metric == 'accuracy'").itertuples()
    assert cost.r == pytest.approx(np.corrcoef(np.log(points["train_seconds"]), points["accuracy"])[0, 1])
    augmented = findings.cells.query("test_set == 'augmented'")
    assert (augmented["high"] - augmented["low"] > 2 * augmented["width_if_independent"]).all()


def test_no_effect_is_inconclusive_and_the_opposite_one_disagrees():
    assert answer.headline(analyse(evidence(dict.fromkeys("ABCDEF", 0), patients=10))).startswith("Inconclusive.")
    findings = analyse(evidence({"B": 0.1, "C": -0.1}))
    assert answer.headline(findings) == "Augment nothing (strategy B)."
    assert beside_the_paper(findings)["verdict"][0] == "disagrees" and findings.choice.is_selected


def test_cautions():
    stuck = evidence({"C": 0}, change=lambda cases: replace(cases, logits=0 * cases.logits))
    findings = analyse(replace(stuck, has_groups=False, planned=pd.concat([stuck.planned] * 2)))
    assert set(findings.cells["flag"]) == {"predicts one class; no better than the majority class"}
    assert re.search("unfinished: 5 of 10 trials.*patient leakage is unchecked", " ".join(answer.cautions(findings)))


def test_twelve_models_are_spread_over_figures_that_fit_a_page():
    document = compose(analyse(evidence(LIKE_THE_PAPER, [f"m{number}" for number in range(12)], patients=6)))
    figures = [part for section in document.sections for part in section.parts if isinstance(part, Figure)]
    forests = [figure for figure in figures if figure.name.startswith("forest")]
    assert len(forests) == 3 and forests[2].draw().get_figheight() < 9


def test_users_text_stays_text_in_every_format(tmp_path):
    write_document(compose(analyse(evidence(LIKE_THE_PAPER, patients=10))), tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert "<script" not in page and "<b>study" not in page and "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    pictures = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)]
    assert len(pictures) == len(list(tmp_path.glob("figures/*.svg"))) == len(list(tmp_path.glob("figures/*.pdf"))) == 8
    assert CLASSES[1] in "".join(ElementTree.parse(tmp_path / "figures/confusion.svg").getroot().itertext())
    assert (
        r"\textless{}script\textgreater{}\$x\_1\$ \& 50\% \textbackslash{}input\{x\}"
        in (tmp_path / "classes.tex").read_text()
    )
    for file in tmp_path.glob("*.csv"):
        cells = pd.read_csv(file, dtype=str, header=None).stack().dropna()
        assert not cells.str.match(r"[=@]").any(), file.name
    assert "'" + CLASSES[0] in set(pd.read_csv(tmp_path / "confusion.csv")["label"])
    assert "F‡ augmented" in page and "E† original" in page
