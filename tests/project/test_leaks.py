"""Nothing stored or sent quotes a cell or a password, or names a group that is hidden for its size."""

import contextlib
import csv
import json
import os
import signal
import sqlite3
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from world import CALIBRATED, customers, govern

from govern.metrics.disclosure import covered

MARK = "Zq7mark"


def everything(world, *results, sent=(), blobs=True):
    """All that the commands printed, the channels got, the pages show and the project's stores hold."""
    exported = world("audit", "export", "--out", world.folder / "pack")
    texts = [each.out + each.err for each in (*results, exported, world("status"))] + [str(each) for each in sent]
    texts += [world.page(path) for path in ("", "model?monitor=churn/main")]
    for file in [*(world.folder / ".govern").rglob("*"), *(world.folder / "pack").rglob("*")]:
        if file.is_file():
            texts.append(file.read_bytes().decode("latin-1"))
    if blobs and (ledger := world.folder / ".govern" / "ledger.db").exists():
        with contextlib.closing(sqlite3.connect(ledger)) as connection:
            for (data,) in connection.execute("SELECT data FROM blobs"):
                texts.append(zlib.decompress(data.partition(b"\n")[2]).decode("latin-1"))
            texts += [
                zlib.decompress(data).decode("latin-1") for (data,) in connection.execute("SELECT data FROM caches")
            ]
    return "\n".join(texts).lower()


def lines(world, month):
    rows = world.scored(customers(month, 600)).assign(note="fine", v=1)
    return rows[["id", "note", "at", "x1", "x2", "region", "p", "v", "y"]].to_csv(index=False).splitlines()


def cell(column, every=1):
    def spoil(rows):
        at = rows[0].split(",").index(column)
        for number in range(1, len(rows), every):
            cells = rows[number].split(",")
            rows[number] = ",".join([*cells[:at], f"{MARK}{number}@example.org", *cells[at + 1 :]])
        return rows

    return spoil


def line(text, times=1):
    return lambda rows: [*rows[:50], *[text] * times, *rows[50:]]


MALFORMED = {
    **{
        f"{name}, {how}": cell(name, every)
        for name in ("at", "p", "y", "x1", "v")
        for how, every in (("few", 400), ("all", 1))
    },
    "an unquoted comma": lambda rows: [row.replace("fine", f"Doe,{MARK}@example.org") for row in rows],
    "one long line": line(f"1,a,{MARK},{MARK},{MARK},{MARK},{MARK},{MARK},{MARK},{MARK}"),
    "one short line": line(f"{MARK},{MARK},{MARK},{MARK},{MARK},{MARK}"),
    "an open quote": line(f'1,"{MARK}'),
    "not UTF-8": line(f"1,{MARK}\udce9"),
    "no header": lambda rows: [row.replace("fine", MARK) for row in rows[1:]],
}


def test_no_cell_of_a_malformed_file_is_quoted(wired, hook, mailbox):
    world, results = wired.logging_versions().configure(predictions="scored", outcomes=None), []
    (world.folder / "scored" / "01.csv").write_text("\n".join(lines(world, 1)))
    world.run(1)
    for spoil in MALFORMED.values():
        text = "\n".join(spoil(lines(world, 2)))
        (world.folder / "scored" / "02.csv").write_text(text, errors="surrogateescape")
        assess = ("assess", world.folder / "scored" / "02.csv", "--score", "p", "--outcome", "y", "--time", "at")
        results += [world.run(2), world("check"), govern(*assess, "--positive", "yes"), govern(*assess)]
    (world.folder / "scored" / "02.csv").unlink()
    for name, text in {
        "02.jsonl": f'{{"p": "{MARK}", "at": {MARK}}}\n',
        "02.json": f'[{{"p": {MARK}',
        "02.parquet": f"PAR1{MARK}",
    }.items():
        (world.folder / "scored" / name).write_text(text)
        results += [world.run(2), world("check")]
    results.append(world.configure(predictions={"path": "scored/01.csv", "where": "note::INT > 1"}).run(2))
    assert {each.code for each in results} >= {0, 2} and len(hook.received) > 3, [each.err for each in results[::4]]
    assert "traceback" not in str([each.err for each in results]).lower()
    assert MARK.lower() not in everything(world, *results, sent=[*hook.received, *mailbox.received])


PASSWORDS = [f"{MARK}{sign}{MARK}" for sign in ("@", "/", "#", "?", " ", ":", "%", "@/", "@?x=", "")] + [f"12/{MARK}"]


@pytest.mark.parametrize("setting", ["predictions", "ledger", "mlflow", "smtp", "path"])
def test_no_part_of_a_password_is_told(wired, hook, mailbox, setting, monkeypatch):
    from govern.processes import free_port

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    world, results, port = wired.add(1), [], free_port()
    world.run(1)
    world.add(2, shift=2)
    before = dict(world.settings), dict(world.monitor)
    for password in PASSWORDS:
        address = f"://user:{password}@127.0.0.1:{port}/x"
        email = {"email": "a@example.org", "smtp": f"smtp{address}", "from": "b@example.org"}
        top = {"ledger": f"postgresql{address}", "mlflow": f"http{address}", "smtp": {"owners": email}}
        sources = {"predictions": {"url": f"postgresql{address}", "table": "t"}, "path": f"ftp{address}"}
        if setting in sources:
            world.configure(predictions=sources[setting])
        else:
            world.configure({"channels" if setting == "smtp" else setting: top[setting]})
        results += [world.run(2), world("check", *(["--send"] if setting == "smtp" else []))]
    world.settings, world.monitor = before
    assert {each.code for each in results} <= {2, 3}
    assert MARK.lower() not in everything(world.configure(), *results, sent=[*hook.received, *mailbox.received])


def test_a_small_group_is_not_named_and_cannot_be_worked_out(wired, hook, mailbox):
    def one_person(rows):
        rows.loc[5, "region"] = MARK
        return rows

    rules = (
        {"name": "Volume", "metric": "rows", "for_each": "region", "at_least": 100},
        CALIBRATED | {"for_each": "region"},
    )
    world = wired.policy(*rules).add(1, edit=one_person)
    result = world("run", "--as-of", "2025-02-11")
    assert result.code == 1 and "too small to name: 1 group" in world.alerts()[0].text
    assert MARK.lower() not in everything(world, result, sent=[*hook.received, *mailbox.received], blobs=False)

    sizes = customers(1).region.value_counts()
    for name in ("subgroups.json", "verdicts.json"):
        logged = json.loads(world.artifacts(name)[0].read_text())
        frame = pd.DataFrame(logged["data"], columns=logged["columns"])
        assert set(frame.dropna(subset="value").subgroup) == {f"region = {each}" for each in sizes.index[:2]}
    with (world.folder / "pack" / "results.csv").open(encoding="utf-8-sig") as file:
        assert not any(sizes.index[2] in str(row) for row in csv.DictReader(file))
    assert world.add(2).run(2).statuses[1] == "pass"


@given(st.lists(st.integers(1, 60), min_size=12, max_size=12))
def test_no_sum_gives_away_a_small_group(counts):
    cells = np.reshape(counts, (3, 4))
    sizes = {(("a", str(a)), ("b", str(b))): int(size) for (a, b), size in np.ndenumerate(cells)}
    hidden = covered(sizes, 20)
    is_hidden = np.reshape([key in hidden for key in sizes], cells.shape)
    assert is_hidden[cells < 20].all()
    for axis in (0, 1):
        count, rows = is_hidden.sum(axis), (cells * is_hidden).sum(axis)
        assert ((count == 0) | is_hidden.all(axis) | ((count > 1) & (rows >= 20))).all()


HOLDER = """
import sys, time
from pathlib import Path
from govern.scratch import TRAINING, Scratch
kept = [Scratch(), Scratch(Path(sys.argv[1]), TRAINING)]
for each in kept:
    (each.path / "rows.parquet").write_text("rows")
print(flush=True)
time.sleep(600)
"""


def test_the_next_run_sweeps_up_a_killed_runs_rows_and_not_a_live_ones(world, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    (temporary / "govern-demo").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    world.add(1).run(1)
    command = [sys.executable, "-c", HOLDER, world.folder / ".govern"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as other:
        try:
            other.stdout.readline()
            world.run(1)
            assert len(list(tmp_path.rglob("rows.parquet"))) == 2
        finally:
            other.send_signal(signal.SIGKILL)
    world.run(1)
    assert not list(tmp_path.rglob("rows.parquet")) and (temporary / "govern-demo").exists()
