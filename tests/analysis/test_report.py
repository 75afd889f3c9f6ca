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
from simulated import CLASSES, evidence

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
    ungrouped = replace(stuck.design, dataset=replace(stuck.design.dataset, has_groups=False))
    findings = analyse(replace(stuck, design=ungrouped, planned=pd.concat([stuck.planned] * 2)))
    assert set(findings.cells["flag"]) == {"predicts one class; no better than the majority class"}
    assert re.search("unfinished: 5 of 10 trials.*patient leakage is unchecked", " ".join(answer.cautions(findings)))


def test_twelve_models_are_spread_over_figures_that_fit_a_page():
    document = compose(overview(evidence(LIKE_THE_PAPER, [f"m{number}" for number in range(12)], patients=6)))
    figures = [part for section in document.sections for part in section.parts if isinstance(part, Figure)]
    forests = [figure for figure in figures if figure.name.startswith("forest")]
    assert len(forests) == 3 and forests[2].draw().get_figheight() < 9


def test_users_text_stays_text_in_every_format(tmp_path):
    write_document(compose(overview(evidence(LIKE_THE_PAPER, patients=10))), tmp_path)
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
