"""The steps of docs/mlflow.md, in a real browser, on a study that has moved and has more runs than the UI loads."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from augsweep.orchestrator import run
from augsweep.orchestrator.commands.ui import up_to_date
from augsweep.orchestrator.console.terminal import Terminal
from augsweep.orchestrator.store.study import Study
from helpers import CHROMIUM, OFFLINE, write_study

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def study(reference, tiles, tmp_path_factory):
    study = shutil.copytree(reference, tmp_path_factory.mktemp("ui") / "moved")
    assert len(run(write_study(study, tiles, matrix={"repeats": 4}), quiet=True).results) == 132
    return study


@pytest.fixture(scope="module")
def shown(study):
    with up_to_date(Study.open(study), None, Terminal(quiet=True)) as shown:
        yield shown
    assert not list(study.glob("artifacts/*/*/artifacts/weights.safetensors"))


@pytest.fixture
def page(shown):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        context, elsewhere = browser.new_context(viewport={"width": 1280, "height": 800}), []
        context.route(
            lambda to: urlsplit(to).hostname != "127.0.0.1", lambda route: (elsewhere.append(route), route.abort())
        )
        yield context.new_page()
    assert elsewhere == []


def follow(page, link):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=link, exact=True).click()
    return opened.value


def test_the_first_page_answers_and_survives_back_and_reload(study, shown, page):
    summary = pd.read_csv(study / "report/summary.csv").query("metric == 'accuracy'")
    usual = summary[(summary["test_set"] == "original") | (summary["strategy"] == "F")]

    def assert_answers():
        expect(page.get_by_text("6 matching runs")).to_be_visible()
        for row in usual.itertuples():
            said = f"{row.strategy} {row.estimate:.0%} ({100 * row.low:.0f}-{100 * row.high:.0f})"
            said += " leak" if row.strategy in "EF" else ""
            expect(page.get_by_role("link", name=f"{said} small_cnn", exact=True)).to_be_in_viewport()
        expect(page.locator(".barlayer").first.locator(".point")).to_have_count(6)
        expect(page.locator(".barlayer").first).to_be_in_viewport()
        expect(page.get_by_text("train_seconds vs. accuracy").first).to_be_visible()

    page.goto(shown.strategies)
    assert_answers()
    page.get_by_role("link", name=re.compile(r"^C \d+%")).click()
    expect(page.get_by_role("tab", name="Model metrics")).to_be_visible()  # which the GenAI mode lacks
    page.go_back()
    assert_answers()
    page.reload()
    assert_answers()
    page.set_viewport_size({"width": 1280, "height": 2000})  # charts out of sight aren't drawn
    for title in ("train_seconds vs. accuracy", "val_accuracy vs. accuracy"):
        chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text=title)
        expect(chart.locator(".scatterlayer .point")).to_have_count(6)


def test_the_description_leads_to_the_report_and_to_the_other_views(shown, page):
    page.goto(shown.strategies)
    frame = follow(page, "The report").frame_locator("iframe")
    expect(frame.get_by_role("heading", name="Methods", exact=True)).not_to_be_in_viewport()
    frame.get_by_role("link", name="Methods", exact=True).click()
    expect(frame.get_by_role("heading", name="Methods", exact=True)).to_be_in_viewport()

    scores = follow(page, "All scores")
    expect(scores.get_by_text("11 matching runs")).to_be_visible()
    for column in ("accuracy", "accuracy_low", "accuracy_high", "leak"):
        expect(scores.get_by_role("columnheader").get_by_text(column, exact=True)).to_be_in_viewport()
    expect(follow(page, "All folds").get_by_text("132 matching runs")).to_be_visible()


def test_a_folds_curves_lead_to_a_run_with_its_score_confusion_matrix_and_files(study, shown, page):
    page.goto(shown.folds)
    expect(page.get_by_text("6 matching runs")).to_be_visible()
    expect(page.locator(".scatterlayer").first.locator(".js-line").nth(5)).to_be_attached()  # in one chart
    page.get_by_role("link", name="C augmented fold 1 small_cnn").click()
    expect(page.get_by_text("was right on")).to_be_in_viewport()
    expect(page.get_by_role("link", name="accuracy", exact=True)).to_be_in_viewport()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("confusion.csv", exact=True).click()
    expect(page.get_by_text("called synthetic_benign")).to_be_visible()
    page.get_by_text("weights.safetensors", exact=True).click()
    with page.expect_download() as download:
        page.locator("[data-component-id*=artifactview]:has(svg)").last.click()
    weights = next(study.glob("trials/C-*-r1-f1-*/weights.safetensors"))
    assert Path(download.value.path()).read_bytes() == weights.read_bytes()


def test_a_link_alone_gives_the_view_as_on_a_labs_server_and_overriding_keeps_it(shown, page):
    page.goto(shown.strategies.removesuffix("augsweep") + "#/experiments/2/runs?workflowType=machine_learning")
    linked = follow(page, "Strategies")
    expect(linked.get_by_text("6 matching runs")).to_be_visible()
    linked.get_by_role("button", name="Override saved view").click()
    linked.set_viewport_size({"width": 1280, "height": 2000})
    linked.reload()
    expect(linked.get_by_text("train_seconds vs. accuracy").first).to_be_visible()
