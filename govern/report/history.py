"""A model's champions and decisions, as the rows that the review page and the audit pack share."""

from typing import Any

from govern.governance.edits import changes_text
from govern.governance.record import ModelRecord
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry
from govern.report.wording import decision_text

DECISION = ("event", "at", "decision", "actor", "identity", "version", "finding", "until", "reason", "monitor", "text")


def champion_rows(record: ModelRecord) -> list[dict[str, Any]]:
    """The first champion has no start: rows older than the first run belong to it."""
    rows = []
    for at, promotion in enumerate(record.promotions):
        later = record.promotions[at + 1 : at + 2]
        rows.append(
            {
                "version": promotion.version,
                "from": promotion.at if at else None,
                "until": later[0].at if later else None,
                "how": promotion.how,
                "actor": promotion.actor,
                "reason": promotion.reason,
                "previous": promotion.previous,
            }
        )
    return rows


def _decision_row(entry: Entry) -> dict[str, Any]:
    said = entry.payload
    row = {name: getattr(said, name, None) for name in DECISION}
    row |= {"event": entry.seq, "at": entry.dated.isoformat() + "Z", "decision": said.KIND, "actor": entry.actor}
    if isinstance(said, e.ChampionChanged) and said.previous:
        row["at"] = said.effective_utc.isoformat(timespec="seconds") + "Z"
    if isinstance(said, e.TermsAdopted):
        return row | {
            "monitor": entry.monitor,
            "text": f"Edit applied: monitor {entry.monitor}",
            "reason": changes_text(said.changes),
        }
    return row | {"monitor": entry.monitor, "text": decision_text(entry)}


def decision_rows(record: ModelRecord) -> list[dict[str, Any]]:
    """With the edits of settings and policies among them, oldest first."""
    return [_decision_row(entry) for entry in sorted([*record.decisions, *record.edits], key=lambda each: each.seq)]
