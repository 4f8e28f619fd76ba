"""The ledger's proof, the auditor's pack, and what may and may not be shown."""

import csv
import sqlite3
from datetime import timedelta

import numpy as np
import pytest
from world import CALIBRATED, RECALIBRATED

from govern.data.windows import now
from govern.ledger import chain
from govern.report import description
from govern.report.inventory import inventory

SOON = f"{now() + timedelta(days=90):%Y-%m-%d}"
DECIDE = ("--by", "olga", "--reason", "known")
HOSTILE = ["</script><script>window.injected=1</script>", "<!channel>", "=1+1", "a|b (c)", "$x^$ [l](http://e.test)"]


def sql(world, statement, *values):
    with sqlite3.connect(world.folder / ".govern" / "ledger.db") as connection:
        connection.execute(statement, values)


def rehash(world, first, last):
    with world.services.ledger.write() as session:
        for event in list(session.events())[first - 1 : last]:
            event.previous = session.event(event.seq - 1).hash
            event.hash = chain.event_hash(event)


EDIT = "UPDATE events SET actor = 'mallory' WHERE seq = 3"
TAMPERING = {
    "Event 3 (settings adopted": lambda world: sql(world, EDIT),
    "Event 3 was edited and given a new hash": lambda world: (sql(world, EDIT), rehash(world, 3, 3)),
    "the chain up to it was rewritten": lambda world: (sql(world, EDIT), rehash(world, 3, 99)),
    "Event 2 was removed": lambda world: sql(world, "DELETE FROM events WHERE seq = 2"),
    "truncated from the end: the head on 'churn'": lambda world: sql(world, "DELETE FROM events WHERE seq > 3"),
    "Events 1 to ": lambda world: (world.folder / ".govern" / "ledger.db").unlink(),
    "Event 3 (settings adopted, ": lambda world: sql(world, "UPDATE events SET format = 1 WHERE seq = 3"),
    "Event 4 (champion found": lambda world: sql(world, "UPDATE events SET dated = '2020' WHERE seq = 4"),
}


@pytest.mark.parametrize("named", TAMPERING)
def test_verify_names_what_was_tampered_with(world, named):
    world.add(1).add(2, shift=1).run(2)
    assert world("audit", "verify").code == 0
    TAMPERING[named](world)
    result = world("audit", "verify")
    assert result.code == 1 and named in result.out and len(result.out.splitlines()) == 1


BLOB_TAMPERING = {
    "were edited": "UPDATE blobs SET data = (SELECT min(data) FROM blobs) WHERE digest = ?",
    "were removed": "DELETE FROM blobs WHERE digest = ?",
}


@pytest.mark.parametrize("said", BLOB_TAMPERING)
def test_verify_covers_every_stored_value(world, said):
    world.policy(RECALIBRATED).add(1, 2, shift=1).run(2)
    world.add(3, shift=1).run(3)
    file = world.folder / ".govern" / "ledger.db"
    whole = file.read_bytes()
    with world.services.ledger.read() as session:
        stored = sorted((data, digest) for _, digest, data in session.blobs())
    assert len({data.partition(b"\n")[0] for data, _ in stored}) == 7
    for _, digest in stored[1:]:
        sql(world, BLOB_TAMPERING[said], digest)
        result = world("audit", "verify")
        assert result.code == 1 and said in result.out
        file.write_bytes(whole)


def test_a_pack_from_a_ledger_with_holes_says_what_is_missing(world, tmp_path):
    world.add(1, shift=1).run(1)
    sql(world, "DELETE FROM events WHERE kind = 'finding opened'")
    result = world("audit", "export", "--out", tmp_path / "pack")
    assert (result.code, "was removed" in result.out, "audit verify" in world("status").err) == (1, True, True)


def test_no_view_reads_what_the_chain_does_not_cover(world):
    world.policy(RECALIBRATED).add(1, 2, shift=1).run(2)
    before = world.page(), world.page(""), world.page("report?monitor=churn/main&version=1"), world.status().json
    with sqlite3.connect(world.folder / ".govern" / "ledger.db") as connection:
        tables = {name for [name] in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    for table in tables - {"events", "blobs", "govern_version"}:
        sql(world, f"DELETE FROM {table}")
    assert (
        world.page(),
        world.page(""),
        world.page("report?monitor=churn/main&version=1"),
        world.status().json,
    ) == before


def test_a_later_run_does_not_cover_a_truncation_until_someone_accepts_it(world):
    world.add(1, 2).run(2)
    sql(world, "DELETE FROM events WHERE seq > 3")
    assert (world.add(3).run(3).code, world("audit", "verify").code) == (3, 1)
    assert world("audit", "accept", *DECIDE).code == 0
    assert (world.run(3).code, world("audit", "verify").code, len(world.events("break accepted"))) == (0, 0, 1)


def test_without_the_plugin_the_next_run_finds_a_moved_alias(world):
    world.register().add(1).run(1)
    world.services.registry.set_alias("churn", "champion", "2")
    assert (world.run(1).code, world.news()) == (1, [("alias", "The champion was changed without approval")])
    assert (world("rollback", *DECIDE).code, world.champion(), world.run(1).code) == (0, "1", 0)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_pack_covers_its_period(world, tmp_path):
    world.configure(
        card={"purpose": "Retention calls", "appeal": "Write to us"}, costs={"false_positive": 8, "false_negative": 120}
    )
    world.policy(CALIBRATED | {"action": "recalibrate"}).add(1).add(2, 3, shift=1).run(3)
    world("waive", "--until", SOON, *DECIDE)
    world("approve", *DECIDE)
    pack = tmp_path / "pack"
    assert world("audit", "export", "--from", "2025-02-01", "--to", "2025-03-31", "--out", pack).code == 0
    assert {row["window"] for row in table(pack / "results.csv")} == {"2025-02-01", "2025-03-01"}
    assert [row["decision"] for row in table(pack / "approvals.csv")] == [
        "champion found",
        "finding waived",
        "champion approved",
    ]
    assert [row["version"] for row in table(pack / "champions.csv")] == ["1"]
    page = (pack / "index.html").read_text()
    for words in (
        "Retention calls",
        "Write to us",
        "A false negative costs 120",
        "must be between 0.8 and 1.25",
        "no claim of compliance",
    ):
        assert words in page
    assert world("audit", "export", "--out", pack).code == 2


def test_users_text_stays_text_everywhere_and_tiny_groups_stay_out(wired, hook, mailbox, browser, tmp_path):
    def hostile(rows):
        return rows.assign(region=np.where(rows.index < 3, "Tiny Village", np.array(HOSTILE)[rows.index % 5]))

    wired.policy(
        CALIBRATED | {"name": HOSTILE[0], "for_each": "region"},
        CALIBRATED | {"name": HOSTILE[1], "action": "recalibrate"},
    )
    assert wired.add(1, 2, shift=1.5, edit=hostile).run(2).code == 1
    assert (
        wired("waive", "1", "--until", SOON, "--by", "=olga", "--reason", " ".join(HOSTILE[2:] + HOSTILE[:2])).code == 0
    )
    wired("audit", "export", "--out", tmp_path / "pack")

    pages = [
        path.read_text()
        for path in (
            *wired.artifacts("report.html")[-2:],
            *wired.artifacts("evidently.html"),
            tmp_path / "pack" / "index.html",
        )
    ]
    pages += [wired.site().get(path).text for path in ("/govern/", "/govern/model?monitor=churn/main")]
    pages.append(mailbox.received[0].get_body(("html",)).get_content())
    page, shown = browser.new_page(), ""
    page.route("**/*", lambda route: route.abort())
    for html in pages:
        page.set_content(html)
        assert page.evaluate("window.injected") is None
        shown += page.inner_text("body")
    assert all(text in shown for text in HOSTILE) and "By subgroup" in shown
    assert max(path.stat().st_size for path in wired.artifacts("report.html")) < 1_000_000

    slack, written = str(hook.received), wired.version(1).description
    assert "<!channel>" not in slack and "&lt;!channel&gt;" in slack
    assert not any(text in written for text in ("<script>", "<!channel>", "a|b", "[l](")) and "a&#124;b (c)" in written
    cells = [cell for file in (tmp_path / "pack").glob("*.csv") for row in table(file) for cell in row.values()]
    assert not any(cell.startswith("=") for cell in cells) and any(cell.startswith("'=1+1") for cell in cells)
    logged = "".join(path.read_text() for path in [*wired.artifacts("*.json"), *(tmp_path / "pack").iterdir()])
    assert "Tiny Village" not in logged + "".join(pages) + slack + written


def test_with_no_authentication_decisions_work_only_on_loopback(world):
    world.add(1, shift=1).run(1)
    form = {
        "monitor": "churn/main",
        "action": "waive",
        "finding": "1",
        "until": SOON,
        "name": "olga",
        "reason": "known",
        "token": "mine",
    }
    afar = [{"environ_base": {"REMOTE_ADDR": "192.0.2.1"}}, {"headers": {"X-Forwarded-For": "192.0.2.1"}}]
    assert [
        world.site().post("/govern/decide", data=form, **how).status_code
        for how in (*afar, {"headers": {"X-User": "eve"}})
    ] == [403, 403, 303]
    assert [(each["actor"], each["identity"]) for each in world.events("finding waived")] == [("olga", "self-declared")]
    proxied = world.site("X-User")
    assert [
        proxied.post("/govern/decide", data=form | {"name": ""}, headers=headers).status_code
        for headers in ({}, {"X-User": "omar"})
    ] == [401, 303]
    assert world.events("finding waived")[-1]["actor"] == "omar"


def test_a_monitor_that_has_gone_silent_stands_out(world):
    world.configure(schedule="0 6 * * *").add(1).run(1)
    with world.services.ledger.read() as session:
        lines = [inventory(session, bool, now() + timedelta(days=days))[0] for days in (1, 3)]
    assert [(line.state.status, bool(line.silent)) for line in lines] == [("pass", False), ("unknown", True)]


def test_peoples_words_in_a_description_survive_even_when_room_is_short():
    first = description.merged("Mine.", ["### Old"])
    assert description.merged(f"Above.\n{first}", ["### New"]) == f"Above.\n{first}".replace("Old", "New")
    long = description.merged("x" * 4_800, ["### Verdict", "y" * 900])
    assert len(long) <= 5_000 and long.endswith("x" * 4_800) and "Verdict" in long


def test_retention_erases_old_histograms_and_keeps_the_verdicts(world):
    world.configure(window="week", retention="30 days").add(*range(1, 7), rows=1500)
    final = sum(window["final"] for window in world.run(6).monitor["windows"])
    assert len(world.events("evidence erased")[0]["blobs"]) == final - 16
    after = world.policy(CALIBRATED | {"between": [0.7, 1.4]}).add(1, rows=1400).run(6)
    assert after.code == 0 and "unknown" not in after.statuses[:final]
