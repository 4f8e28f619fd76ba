"""Read the tables of format 0001, and put what they hold into the present stored types."""

import json
import zlib
from collections import defaultdict
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from govern.governance.edits import reading_digest
from govern.ledger.formats import blobs, digest
from govern.ledger.formats import entries as e
from govern.ledger.session import LedgerSession

Row = Any
LARGE = ("figures", "evidence")


def unpacked(data: bytes | None) -> Any:
    return msgspec.msgpack.decode(zlib.decompress(data), type=Any, strict=False) if data else None


class OldTables:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._tables = sa.MetaData()
        self.monitors = {row.key: row for row in self._rows("monitors", "key")}
        self.findings = {row.id: row for row in self._rows("findings", "id")}
        self.versions = {(row.model, row.version): row for row in self._rows("versions", "version")}
        self.reigns = self._rows("champions", "id")
        self.outbox = self._rows("outbox", "id")
        self.events = [(row, json.loads(row.payload)) for row in self._rows("events", "seq")]
        measured = {row.id: row for row in self._rows("measured", "id")}
        self.measured: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in measured.values():
            self.measured[row.monitor, row.fingerprint].append(row)
        self.revisions: dict[tuple[str, str, str, int], Row] = {}
        self.actions: dict[str, dict[tuple[datetime, str], list[dict[str, Any]]]] = defaultdict(dict)
        for row in self._rows("windows", "id"):
            if part := measured.get(row.measured_id):
                self.revisions[row.monitor, part.fingerprint, part.version, row.revision] = row
                self.actions[row.monitor][part.start, part.version] = row.actions
        self._settings = {key: self._settings_digest(row) for key, row in self.monitors.items()}

    def _table(self, name: str) -> sa.Table:
        return sa.Table(name, self._tables, autoload_with=self._connection)

    def _rows(self, name: str, order: str) -> list[Row]:
        table = self._table(name)
        columns = [column for column in table.c if column.name not in LARGE]
        return list(self._connection.execute(sa.select(*columns).order_by(table.c[order])))

    @staticmethod
    def _settings_digest(monitor: Row) -> str:
        """With the reference."""
        pulled = unpacked(monitor.pulled) or {"reference": ""}
        return digest(monitor.about.get("digest"), pulled["reference"])

    def declaration(self, key: str) -> e.MonitorDeclared:
        about, policy = self.monitors[key].about, self.monitors[key].policy
        return e.MonitorDeclared(
            project="",
            written="",
            zone=about.get("task", {}).get("timezone", "UTC"),
            owner=about["owner"],
            tier=about["tier"],
            schedule=about["schedule"],
            smallest_group=about["smallest_group"],
            protected=about["protected"],
            card=about["card"],
            recipients=about["recipients"],
            mlflow_url=about["url"],
            approvers=policy.get("approvers", []),
            automatic=policy.get("promotion") == "automatic",
        )

    def threshold(self, key: str) -> float | None:
        """That of the versions which govern did not build."""
        monitor = self.monitors[key]
        own = [row for row in self.versions.values() if row.monitor == key and not row.lineage]
        sized = next((row.threshold for row in own if row.threshold is not None), None)
        threshold: float | None = monitor.about["task"].get("threshold", sized)
        return threshold

    def terms(self, key: str, policy: dict[str, Any], policy_hash: str) -> e.Terms:
        """Only the latest settings, and the latest policy's files, were kept."""
        monitor = self.monitors[key]
        files = list(reversed(monitor.about["policy_files"].items()))
        if policy_hash != monitor.policy_hash:
            files = [("policy.yaml", json.dumps(policy, indent=1))]
        return e.Terms(policy, policy_hash, files, monitor.about["task"], [], self.threshold(key), None, None, None)

    def _part(self, session: LedgerSession, model: str, row: Row) -> e.VersionMeasured:
        table = self._table("measured")
        query = sa.select(table.c.figures, table.c.evidence).where(table.c.id == row.id)
        figures, evidence = self._connection.execute(query).one()
        summary = blobs.converted({"checks": row.checks, "headline": row.headline}, blobs.WindowSummary)
        built = self.versions.get((model, row.version))
        threshold = built.threshold if built and built.lineage else self.threshold(row.monitor)
        return e.VersionMeasured(
            version=row.version,
            rows=row.rows,
            eligible=row.eligible,
            outcomes=row.outcomes,
            bias=row.bias,
            last_scored=row.start,
            threshold=None if row.quarantined else threshold,
            summary=session.put(model, blobs.SUMMARY.encode(summary)),
            figures=session.put(model, blobs.FIGURES.header + figures),
            evidence=session.put(model, blobs.EVIDENCE.header + evidence) if evidence else None,
        )

    def measurement(self, session: LedgerSession, key: str, fingerprint: str) -> e.WindowMeasured:
        monitor, rows = self.monitors[key], self.measured[key, fingerprint]
        first, task = rows[0], monitor.about["task"]
        labelled = sum(row.outcomes for row in rows)
        if task.get("positives_only") and first.final:
            # Silence was counted as an outcome, and only the events were in the source.
            events = sum(row.headline.get("prevalence", [0])[0] * row.outcomes for row in rows)
            labelled = 0 if task["columns"].get("weight") else round(events)
        settings, count = self._settings[key], sum(row.rows for row in rows)
        source = e.SourceMark(fingerprint, settings, 1, reading_digest(task), [], count, labelled, 0)
        return e.WindowMeasured(
            start=first.start,
            end=first.end,
            source=source,
            final=first.final,
            failed_checks=[check["name"] for check in first.checks if check["blocking"] and not check["passed"]],
            threshold=self.threshold(key),
            reference=0,
            versions=[self._part(session, monitor.model, row) for row in rows],
            set_aside={},
        )

    def challenger(self, session: LedgerSession, model: str, version: str) -> e.ChallengerBuilt:
        row = self.versions[model, version]
        lineage = {name: value for name, value in row.lineage.items() if name in blobs.Lineage.__struct_fields__}
        details = blobs.converted({"lineage": lineage, "gate": row.gate}, blobs.ChallengerDetails)
        return e.ChallengerBuilt(
            version=version,
            parent=row.lineage["parent"],
            method=row.lineage["method"],
            findings=row.lineage["findings"],
            threshold=row.threshold,
            gate=row.gate["reason"],
            run_id=row.report_run,
            seen_until=datetime.fromisoformat(row.lineage["seen_until"]),
            as_of=datetime.fromisoformat(row.lineage["as_of"]),
            details=session.put(model, blobs.DETAILS.encode(details)),
            profile=session.put(model, blobs.PROFILE.header + row.profile) if row.profile else None,
        )

    def account(self, row: Row, text: str) -> e.Account:
        statuses: dict[str, e.StoredStatus] = {"breach": "watch", "alias": "breach"}
        if self.monitors[row.monitor].status == "watch":
            statuses["silence"] = "watch"
        diagnosis = None
        if row.diagnosis:
            diagnosis = e.StoredDiagnosis(row.diagnosis["cause"], row.diagnosis["segment"], row.diagnosis["text"])
        return e.Account(row.title, text, statuses.get(row.kind, "unknown"), diagnosis)
