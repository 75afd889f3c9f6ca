"""The report as people read it: in a browser, on a phone, in print and in LaTeX."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from augsweep.analysis.report.document import write_document
from augsweep.analysis.report.sections import compose
from augsweep.analysis.report.style import drawable, fonts
from augsweep.analysis.stats.overview import overview
from helpers import CHROMIUM, OFFLINE
from simulated import evidence

MODELS = ["timm/hf-hub:MahmoodLab/a_very_long_name_of_a_model_v2.fb_in22k_ft_in1k_384", "m"]
A4_PIXELS = 718  # within its usual margins


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    gains = {"A": -0.15, "B": -0.15, "C": 0, "D": 0, "E": 0, "F": 0.07}
    found = evidence(gains, MODELS, patients=12, metric="balanced_accuracy", scenario="harsh")
    elsewhere = found.images.assign(
        external_set=["a hospital far away", "another"] * (len(found.images) // 2)
        + ["another"] * (len(found.images) % 2)
    )
    found = replace(
        found, external_images=elsewhere, external_predictions=lambda arm: found.predictions(arm).query("view == 0")
    )
    write_document(compose(overview(found)), folder := tmp_path_factory.mktemp("report"))
    return folder


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_first_screen_has_the_answer_and_no_table_is_cut_off(folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        for width, media in ((1366, "screen"), (375, "screen"), (A4_PIXELS, "print")):
            page.set_viewport_size({"width": width, "height": 768})
            page.emulate_media(media=media)
            page.goto((folder / "index.html").as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            edges = page.locator("td, th, img").evaluate_all(
                "all => all.map(each => each.getBoundingClientRect().right)"
            )
            assert max(edges) <= width and page.evaluate("document.documentElement.scrollWidth") <= width, media
            if width == 1366:
                boxes = [page.locator(part).first.bounding_box() for part in ("h1", "header pre", ".strategies")]
                assert all(box["y"] + box["height"] < 768 for box in boxes)


def test_every_file_is_linked_and_every_link_leads_to_a_file(folder):
    links = set(re.findall(r'href="([^#"]+)"', (folder / "index.html").read_text()))
    assert links == {str(file.relative_to(folder)) for file in folder.rglob("*.*")} - {"index.html"}


def test_the_page_has_none_of_the_codes_own_words(folder):
    words = re.sub(r"<style>.*</style>|<[^>]*>|\S+\.csv", " ", (folder / "index.html").read_text(), flags=re.DOTALL)
    assert re.findall(r"(?i)\b(?:cells?|twins?|units?|views?|ways|famil\w+)\b", words) == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_compile_and_fit_a_page(folder, tmp_path):
    tables = "\n".join(file.read_text() for file in sorted(folder.glob("*.tex")))
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}"
    (tmp_path / "all.tex").write_text(f"{preamble}\\begin{{document}}\n{tables}\\end{{document}}\n")
    for _ in range(2):  # longtable learns its widths in the first pass
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, text=True, input=""
        )
    assert done.returncode == 0, done.stdout[-2000:]
    assert re.findall(r"Overfull \\hbox.*\n.*", done.stdout) == []


def test_class_names_that_no_font_has_are_numbered_in_figures():
    assert drawable(["tumeur bénigne", "рак"]) == (["tumeur bénigne", "рак"], "")
    drawn, key = drawable(["良性", "腺癌"])
    assert (drawn, key) == (
        (["良性", "腺癌"], "") if fonts()[1:] else (["Class 1", "Class 2"], " Class 1 is 良性; Class 2 is 腺癌.")
    )
