"""A monitor's record, as the JSON that `--json` prints."""

from typing import Any

from govern.ledger.book import Book
from govern.ledger.packing import unpack
from govern.ledger.tables import Finding, Revision
from govern.metrics.registry import Measurement


def window_json(book: Book, revision: Revision) -> dict[str, Any]:
    measured = revision.measured
    return {
        "start": f"{measured.start:%Y-%m-%d}",
        "end": f"{measured.end:%Y-%m-%d}",
        "version": measured.version,
        "revision": revision.revision,
        "status": revision.status,
        "rows": measured.rows,
        "outcomes": measured.outcomes,
        "final": measured.final,
        "quarantined": measured.quarantined,
        "checks": measured.checks,
        "measurements": [each.to_dict() for each in unpack(book.blobs(measured)[0], list[Measurement])],
        "actions": revision.actions,
        "verdicts": [verdict.to_dict() | {"policy": revision.policy_hash} for verdict in revision.verdicts],
    }


def finding_json(book: Book, finding: Finding) -> dict[str, Any]:
    waiver = book.waivers([finding])[-1:]
    return {
        **{
            name: getattr(finding, name)
            for name in ("id", "kind", "title", "state", "version", "text", "acknowledged_by")
        },
        **{
            name: moment and f"{moment:%Y-%m-%d}"
            for name in ("since", "opened", "ended")
            for moment in [getattr(finding, name)]
        },
        "waived_until": f"{waiver[0].until:%Y-%m-%d}" if waiver else None,
        "diagnosis": {name: value for name, value in finding.diagnosis.items() if name != "of"},
        "repair": finding.repair.get("text"),
    }


def monitor_json(book: Book, key: str, name: str, *, windows: bool = True) -> dict[str, Any]:
    state = book.monitor(key)
    found = {
        "name": name,
        "model": key.removesuffix(f"/{name}"),
        "status": state.status if state else "unknown",
        "champion": state and state.version,
        "as_of": f"{state.as_of:%Y-%m-%d}" if state and state.as_of else None,
        "findings": [finding_json(book, finding) for finding in book.findings(monitor=key)],
        "challengers": [
            {
                "version": each.version,
                "state": each.state,
                "method": each.lineage["method"],
                "gate": each.gate["reason"],
            }
            for each in (book.versions(state.model) if state else ())
            if each.gate
        ],
    }
    return found | ({"windows": [window_json(book, revision) for revision in book.windows(key)]} if windows else {})
