"""The steps of docs/mlflow.md, in a real browser, on a study that has moved."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from augsweep.orchestrator.console.terminal import Terminal
from augsweep.orchestrator.store.study import Study
from augsweep.orchestrator.tracking.showing import showing

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_user_can_filter_group_overlay_compare_and_open_artifacts(study):
    expect.set_options(timeout=30_000)
    with (
        showing(Study.open(study), None, Terminal(quiet=True)) as ((url, summary_url), _),
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.set_viewport_size({"width": 2000, "height": 1600})
        elsewhere = []
        page.route(
            lambda to: urlsplit(to).hostname != "127.0.0.1", lambda route: (elsewhere.append(route), route.abort())
        )
        page.goto(url)
        expect(page.get_by_text("33 matching runs")).to_be_visible()
        expect(page.get_by_text("val_accuracy", exact=True)).to_be_visible()

        search = page.get_by_placeholder("metrics.rmse")
        search.fill("params.strategy = 'E'")
        search.press("Enter")
        expect(page.get_by_text("6 matching runs")).to_be_visible()

        page.locator("label:has(input[value=CHART])").click()
        page.get_by_placeholder("Search metric charts").fill("epoch/val_accuracy")
        expect(page.locator(".scatterlayer").first.locator(".js-line").nth(5)).to_be_attached()  # 6 in one chart
        page.locator("label:has(input[value=TABLE])").click()

        search.fill("params.test_set = 'augmented'")
        search.press("Enter")
        expect(page.get_by_text("18 matching runs")).to_be_visible()
        page.get_by_role("button", name="Group by").click()
        page.get_by_role("menuitemcheckbox", name="strategy", exact=True).click()
        page.keyboard.press("Escape")
        expect(page.get_by_text("Group:")).to_have_count(6)

        for name in ("B augmented small_cnn fold 1", "C augmented small_cnn fold 1"):
            page.get_by_role("row").filter(has_text=name).get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible()

        page.goto(url)
        page.get_by_role("link", name="C original small_cnn fold 2").click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("predictions.parquet", exact=True).click()
        with page.expect_download() as download:
            page.locator("[data-component-id*=artifactview]:has(svg)").last.click()
        assert (
            Path(download.value.path()).read_bytes()
            == next(study.glob("trials/C-*-f2-*/predictions.parquet")).read_bytes()
        )

        page.goto(summary_url)
        page.get_by_role("link", name="report", exact=True).click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("index.html", exact=True).click()
        expect(page.frame_locator("iframe").get_by_role("heading", name="Methods")).to_be_attached()
    assert elsewhere == []
