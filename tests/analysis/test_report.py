"""Reports of simulated studies."""

import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from augsweep.analysis.report.document import Figure, write_document
from augsweep.analysis.report.sections import compose
from augsweep.analysis.stats.findings import analyse
from augsweep.analysis.stats.overview import overview
from augsweep.analysis.text import answer
from augsweep.analysis.text.methods import methods
from augsweep.analysis.text.paper import beside_the_paper
from augsweep.analysis.text.wording import sureness
from simulated import CLASSES, evidence

LIKE_THE_PAPER = {"A": -0.15, "B": -0.15, "C": 0, "D": 0, "E": 0, "F": 0.13}


def test_clear_effects_are_named_and_set_beside_the_papers():
    study = overview(evidence(LIKE_THE_PAPER))
    findings, said = study.main, answer.answer_of(study)
    assert said.headline.startswith(
        "Split first, then augment only the training part (strategy C). Augmenting gained 1"
    )
    assert "(F) flatters the score by 1" in said.headline and said.sureness[0].endswith("That is more than chance.")
    assert said.next_step.command == "augsweep export STUDY --out model"
    verdicts = beside_the_paper(findings)["verdict"].tolist()
    assert verdicts == ["agrees", "inconclusive", "agrees", "agrees", "agrees", "inconclusive"]
    assert re.search("In strategy C, only the training part.*learning rate 0.003", " ".join(methods(findings)))
    points = findings.cells.query("strategy != 'F'")
    [cost] = findings.costs.query("metric == 'accuracy'").itertuples()
    assert cost.r == pytest.approx(np.corrcoef(np.log(points["train_seconds"]), points["accuracy"])[0, 1])
    augmented = findings.cells.query("test_set == 'augmented'")
    assert (augmented["high"] - augmented["low"] > 2 * augmented["width_if_independent"]).all()


def test_no_effect_is_inconclusive_and_the_opposite_one_disagrees():
    said = answer.answer_of(overview(evidence(dict.fromkeys("ABCDEF", 0), patients=10)))
    assert said.headline.startswith("This study can't tell") and "settling it takes" in said.sureness[0]
    findings = analyse(evidence({"B": 0.1, "C": -0.1}))
    assert answer.advice(findings) == "Augment nothing (strategy B)."
    assert beside_the_paper(findings)["verdict"][0] == "disagrees" and findings.choice.is_selected


def test_cautions():
    stuck = evidence({"C": 0}, change=lambda cases: replace(cases, logits=0 * cases.logits))
    ungrouped = replace(stuck.design, dataset=replace(stuck.design.dataset, has_groups=False))
    findings = analyse(replace(stuck, design=ungrouped, planned=pd.concat([stuck.planned] * 2)))
    assert set(findings.cells["flag"]) == {f'called every image "{CLASSES[0]}"'}
    assert re.search("unfinished: 5 of 10 trials.*patient leakage is unchecked", " ".join(answer.cautions(findings)))


def shifted(by):
    return lambda cases: replace(cases, logits=cases.logits + np.array([by, 0]))


def test_uneven_classes_tell_a_useful_model_from_one_that_finds_nothing():
    def answer_with(change, metric="balanced_accuracy"):
        return overview(evidence({"B": 0, "C": 0}, patients=30, change=change, metric=metric, scenario="uneven"))

    eager = answer_with(shifted(-0.5)).main
    assert (eager.judged["accuracy"] < eager.judged["majority_baseline"]).all()
    assert eager.has_learnt and not eager.cells["flag"].any()
    said = answer.answer_of(answer_with(shifted(50)))
    assert said.headline.startswith("No model has learned") and 'class_weights = "balanced"' in said.headline
    assert "rank the images better than chance" in said.headline and "strategy" not in said.headline
    assert answer_with(shifted(50), "auc").main.has_learnt


def test_a_collapse_under_test_time_augmentation_is_no_gain():
    def collapsing(cases):
        return replace(cases, logits=cases.logits + np.outer(np.where(cases.view, 99, -0.5), [1, 0]))

    found = evidence({"C": 0}, patients=30, change=collapsing, metric="balanced_accuracy", scenario="uneven")
    text = " ".join(part for each in compose(overview(found)).sections for part in each.parts if isinstance(part, str))
    assert re.search("It changed balanced accuracy by \u22123", text)


def test_an_interval_that_excludes_zero_is_explained_beside_an_open_verdict():
    row = {"verdict": "inconclusive", "low": 0.001, "high": 0.05}
    assert "excludes zero, but with several comparisons" in sureness(row, None)


def test_twelve_models_are_spread_over_figures_that_fit_a_page():
    document = compose(overview(evidence(LIKE_THE_PAPER, [f"m{number}" for number in range(12)], patients=6)))
    figures = [part for section in document.sections for part in section.parts if isinstance(part, Figure)]
    forests = [figure for figure in figures if figure.name.startswith("forest")]
    assert len(forests) == 3 and forests[2].draw().get_figheight() < 9


def test_users_text_stays_text_in_every_format(tmp_path):
    write_document(compose(overview(evidence(LIKE_THE_PAPER, patients=10))), tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert "<script" not in page and "<b>study" not in page and "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:|#|[\w/]+\.\w+")', page)
    pictures = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)]
    assert len(pictures) == len(list(tmp_path.glob("figures/*.svg"))) == len(list(tmp_path.glob("figures/*.pdf"))) == 9
    assert CLASSES[1] in "".join(ElementTree.parse(tmp_path / "figures/confusion.svg").getroot().itertext())
    assert r"\textless{}script\textgreater{}\$x\_1\$ \& 50\% \textbackslash{}input\{x\}" in (
        tmp_path / "classes.tex"
    ).read_text().replace(r"\allowbreak{}", "")
    for file in tmp_path.glob("*.csv"):
        cells = pd.read_csv(file, dtype=str, header=None).stack().dropna()
        assert not cells.str.match(r"[=@]").any(), file.name
    assert "'" + CLASSES[0] in set(pd.read_csv(tmp_path / "confusion.csv")["label"])
    assert ">F‡<" in page and ">E†<" in page
