"""The pack for an auditor: one model over one period. It presents evidence, and claims no legal compliance."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from govern.data.subgroups import describe
from govern.ledger.book import Book
from govern.ledger.packing import unpack
from govern.ledger.tables import Event, MonitorState, Revision
from govern.metrics.registry import Measurement
from govern.policy.schema import Policy
from govern.report.exports import write_csv
from govern.report.pages import render
from govern.report.sheet import sheets, visible
from govern.report.window import large_enough

WINDOW = ("window", "version", "revision", "current", "final")
FINDING = ("id", "kind", "title", "version", "state", "since", "opened", "ended", "text", "acknowledged_by")
DECISION = ("event", "at", "decision", "actor", "identity", "version", "finding", "until", "reason")


@dataclass(frozen=True)
class Period:
    start: datetime = datetime.min
    end: datetime = datetime.max
    """The first moment after it."""

    def touches(self, start: datetime, end: datetime | None) -> bool:
        return start < self.end and (end is None or end > self.start)


def decision_row(event: Event) -> dict[str, Any]:
    payload = json.loads(event.payload)
    return {name: payload.get(name) for name in DECISION} | {
        "event": event.seq,
        "at": event.at,
        "decision": event.kind,
        "actor": event.actor,
    }


def is_decision(event: Event) -> bool:
    return event.kind.startswith(
        ("champion ", "challenger rejected", "finding waived", "finding acknowledged", "repair asked", "break accepted")
    )


def champion_rows(book: Book, model: str) -> list[dict[str, Any]]:
    """The first champion has no start: rows older than the first run belong to it."""
    reigns = book.reigns(model)
    return [
        {
            "version": reign.version,
            "from": reign.at if at else None,
            "until": after and after.at,
            "how": reign.how,
            "actor": reign.actor,
            "reason": reign.reason,
        }
        for at, (reign, after) in enumerate(zip(reigns, [*reigns[1:], None], strict=False))
    ]


def _about(revision: Revision) -> dict[str, Any]:
    values = (
        f"{revision.window.start:%Y-%m-%d}",
        revision.measured.version,
        revision.revision,
        revision.current,
        revision.final,
    )
    return dict(zip(WINDOW, values, strict=True))


def _results(book: Book, windows: list[Revision], smallest: int) -> Iterator[dict[str, Any]]:
    for revision in (each for each in windows if each.current):
        about = _about(revision)
        for figure in large_enough(unpack(book.blobs(revision.measured)[0], list[Measurement]), smallest):
            yield about | figure.to_row()


def write_pack(book: Book, state: MonitorState, period: Period, chain: list[str], folder: Path) -> None:
    """`chain` lists what is wrong with the ledger's hash chain."""
    sheet = next(each for each in sheets(book, state) if each.is_champion)
    windows = [
        each for each in book.windows(state.key, current=None) if period.touches(each.window.start, each.window.end)
    ]
    # A finding belongs to the period of the harm, though it opens only when the outcomes are final.
    findings = [
        each for each in book.findings(monitor=state.key) if period.touches(min(each.since, each.opened), each.ended)
    ]
    champions = [
        each for each in champion_rows(book, state.model) if period.touches(each["from"] or datetime.min, each["until"])
    ]
    events, ids = list(book.events(state.model)), {each.id for each in findings}
    versions = {each["version"] for each in champions} | {
        each.version for each in book.versions(state.model) if ids & set(each.lineage.get("findings", ()))
    }
    decisions = [
        row
        for row in (decision_row(each) for each in events if is_decision(each))
        if row["finding"] in ids
        or row["version"] in versions
        or period.touches(moment := datetime.fromisoformat(row["at"][:-1]), moment)
    ]
    waivers = [
        {"finding": each.finding_id, "until": each.until, "actor": each.actor, "reason": each.reason}
        for each in book.waivers(findings)
    ]
    used = {each.policy_hash for each in windows} or {str(state.policy_hash)}
    adopted = [(event, json.loads(event.payload)) for event in events if event.kind.startswith("policy ")]
    policies = {
        said["hash"]: (event.at, Policy.model_validate(said["policy"]))
        for event, said in adopted
        if said["hash"] in used
    }
    verdicts = (
        _about(each) | verdict.to_dict() | {"subgroup": describe(verdict.subgroup), "policy": each.policy_hash}
        for each in windows
        for verdict in visible(each.verdicts, sheet.smallest)
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "results.csv", _results(book, windows, sheet.smallest))
    write_csv(folder / "verdicts.csv", verdicts)
    write_csv(folder / "findings.csv", ({name: getattr(each, name) for name in FINDING} for each in findings), FINDING)
    write_csv(folder / "waivers.csv", waivers, ("finding", "until", "actor", "reason"))
    write_csv(folder / "approvals.csv", decisions, DECISION)
    write_csv(folder / "champions.csv", champions)
    lines = (
        json.dumps({column.name: getattr(event, column.name) for column in Event.__table__.columns}) + "\n"
        for event in events
    )
    (folder / "events.jsonl").write_text("".join(lines), encoding="utf-8")
    current = [each for each in windows if each.current]
    page = render(
        "audit.html",
        sheet=sheet,
        period=period,
        chain=chain,
        windows=current,
        findings=findings,
        champions=champions,
        decisions=decisions,
        policies=policies,
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    sums = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(folder.iterdir()))
    (folder / "SHA256SUMS").write_text("".join(sums))
