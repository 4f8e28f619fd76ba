"""The demo, as a newcomer sees it: in a terminal, then in a browser."""

import subprocess
import sys

import pytest
from world import govern

from govern.config.project import load_project
from govern.server.launch import local_ui


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "project"
    done = subprocess.run(
        [sys.executable, "-m", "govern", "demo", folder], capture_output=True, text=True, cwd=folder.parent
    )
    assert (done.returncode, done.stderr) == (0, "")
    return folder, " ".join(done.stdout.split())


def test_the_story_is_quiet_then_recalibration_quarantine_and_retraining(demo):
    folder, told = demo
    beats = [
        "simulated",
        "✓ pass",
        "Breach: Predicted risk",
        "Recalibration",
        "approves version 2",
        "Quarantined",
        "region = coast",
        "Retraining",
    ]
    assert [told.index(beat) for beat in beats] == sorted(told.index(beat) for beat in beats)
    status = govern("status", "--json", "--project", folder).monitor
    assert (status["champion"], [(each["version"], each["state"]) for each in status["challengers"]]) == (
        "2",
        [("2", "promoted"), ("3", "waiting")],
    )


def test_the_demo_overwrites_nothing(demo):
    assert govern("demo", demo[0]).code == 2


def test_the_version_page_shows_the_verdict_and_one_click_opens_the_report(demo, browser):
    with local_ui(load_project(demo[0]), 0) as (url, _):
        page = browser.new_page()
        page.goto(f"{url}/#/models/deposit-closure/versions/2")
        page.get_by_text("Breach, as of 2026-08-01").wait_for()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open the report").click()
        verdict = opened.value.frame_locator("iframe").locator(".verdict")
        assert "Review version 3" in verdict.inner_text()
