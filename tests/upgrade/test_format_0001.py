"""What the release of ledger format 0001 stored opens whole."""

import csv
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from datetime import datetime
from pathlib import Path

import mlflow
import pytest
import time_machine
from servers import Hook
from world import FEATURES, ROOT, World, customers

RELEASE = "ab23e65"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("GOVERN_TESTS_NEED_SERVERS") else pytest.skip)(f"git lacks commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", params=["SQLite", "PostgreSQL"])
def old(request, release, tmp_path_factory):
    """A project as that release left it. Nothing here has opened its ledger yet."""
    folder, hook = tmp_path_factory.mktemp("old"), Hook()
    ledger = [request.getfixturevalue("postgres").database()] if request.param == "PostgreSQL" else []
    subprocess.run(
        [sys.executable, Path(__file__).with_name("write_with_0001.py"), folder, hook.url, *ledger],
        env=os.environ | {"PYTHONPATH": f"{release}{os.pathsep}{release / 'tests'}"},
        cwd=folder,
        check=True,
    )
    if not ledger:
        shutil.copy(folder / "project" / ".govern" / "ledger.db", folder / "ledger.0001")
    world = World.__new__(World)
    world.folder, world.hook = folder / "project", hook
    world.live = bool(ledger)
    world.said = json.loads((folder / "said.json").read_text())["monitors"]
    yield world
    hook.stop()


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def like(new, old):
    """`new`, with only the keys that `old` has."""
    return [{key: each[key] for key in before} for each, before in zip(new, old, strict=True)]


def test_it_has_the_same_windows_findings_and_decisions_and_its_challenger_can_be_approved(old, today):
    today("2025-08-12" if old.live else datetime.fromtimestamp(time_machine.escape_hatch.time.time()))
    assert old("audit", "verify").code == 0
    status = old.status()
    assert (status.code, status.model["champion"], status.model["waiting"]) == (1, "3", "4")
    for before, after in zip(old.said, status.json["monitors"], strict=True):
        assert (after["status"], after["as_of"]) == (before["status"], before["as_of"])
        assert after["challengers"] == before["challengers"]
        unworded = [{key: value for key, value in each.items() if key != "repair"} for each in before["findings"]]
        assert like(after["findings"], unworded) == unworded

    pack, old_pack = old.folder.parent / "new pack", old.folder.parent / "old pack"
    assert old("audit", "export", "--out", pack).code == 0
    for name in ("results.csv", "verdicts.csv"):
        own = [row for row in table(pack / name) if row["monitor"] == "main"]
        before = table(old_pack / name)
        assert sorted(map(str, like(own, before))) == sorted(map(str, before))
    for name in ("champions.csv", "waivers.csv"):
        assert like(table(pack / name), table(old_pack / name)) == table(old_pack / name)

    def decisions(folder):
        rows = [row for row in table(folder / "approvals.csv") if row["decision"] != "settings adopted"]
        return [[row[key] for key in ("decision", "actor", "identity", "version", "finding", "reason")] for row in rows]

    assert decisions(pack) == decisions(old_pack) and len(decisions(pack)) == 6
    days = ("2025-02-11", "2025-03-11", "2025-04-11", "2025-07-11")
    earlier = [old.status("--as-of", day).model for day in days]
    assert [(each["status"], each["champion"], each["waiting"]) for each in earlier] == [
        ("pass", "1", None),
        ("breach", "1", None),
        ("breach", "1", None if old.live else "2"),  # live, it was rejected on that very day
        ("breach", "3", "4"),
    ]

    assert [each["event"] for each in old.events() if each["event"].startswith("repair f")] == ["repair failed"]

    reports = {path: path.read_bytes() for path in old.artifacts("report.html")}
    runs, told = len(old.window_runs()), len(old.hook.received)
    result = old.run(7)
    for before, after in zip(old.said, result.json["monitors"], strict=True):
        assert like(after["windows"], before["windows"]) == before["windows"]
    assert (result.code, len(old.window_runs()), old.agreed()) == (1, runs, "breach")
    assert ["Closed: Monitoring did not finish" in str(each) for each in old.hook.received[told:]] == [True]

    assert "not an approver" in old.decide("approve", by="bob").err
    assert (old.decide("approve").code, old.champion()) == (0, "4")
    repaired = mlflow.sklearn.load_model(str(old.download(4)))
    assert repaired.predict_proba(customers(8)[FEATURES]).shape == (3000, 2)
    old.add(8, shift=-0.6, model=repaired, edit=lambda rows: rows.assign(v=4))
    result = old.run_on(8, today) if old.live else old.run(8)
    assert (result.code, old.agreed(), old("audit", "verify").code) == (0, "pass", 0)
    assert {path: path.read_bytes() for path in reports} == reports


@pytest.mark.parametrize("old", ["SQLite"], indirect=True)
def test_what_was_altered_in_the_old_tables_is_not_laundered(old, tmp_path):
    file = shutil.copy(old.folder.parent / "ledger.0001", tmp_path / "ledger.db")
    with sqlite3.connect(file) as connection:
        connection.execute("UPDATE windows SET status = 'pass'")
        connection.execute("DELETE FROM findings")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOVERN_LEDGER", str(file))
        verified, status = old("audit", "verify"), old.status()
    assert verified.code == 1 and "were edited before the upgrade" in verified.out
    assert "Finding 2" in verified.out and (status.code, ("breach", "open") in status.findings) == (1, True)
