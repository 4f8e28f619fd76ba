"""Walk the events of format 0001 in order, and append the entries that say the same.

The old events stay, so the chain and the heads in MLflow still verify. Where the chain and a table disagree, the
chain is believed, and the difference goes on the record.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy.orm import Session

from govern.data.windows import Window, now, to_local, to_utc
from govern.governance.monitors import MonitorRecord
from govern.governance.record import ModelRecord
from govern.governance.state import overdue_at
from govern.ledger.formats import blobs, digest
from govern.ledger.formats import entries as e
from govern.ledger.session import SYSTEM, Entry, LedgerSession
from govern.pipeline.judge.evidence import JudgedWindow
from govern.pipeline.judge.standing import Standing, presences
from govern.pipeline.repair import attempt_text
from govern.policy.rule_state import rule_state, staleness_state
from govern.upgrade.old_tables import OldTables, Row, unpacked

Said = dict[str, Any]
CHAMPION: dict[str, type[e.ChampionChanged]] = {
    "champion found": e.ChampionFound,
    "champion approved": e.ChampionApproved,
    "champion rolled back": e.ChampionRolledBack,
    "champion unapproved": e.ChampionUnapproved,
}


@dataclass
class OldRun:
    """Format 0001 did not record runs. One is taken to be a monitor's events in a row with the same date."""

    monitor: str
    as_of: datetime
    at: datetime
    attempts: list[e.RepairAttempted] = field(default_factory=list)


class ModelUpgrade:
    def __init__(self, session: LedgerSession, old: OldTables, model: str) -> None:
        self.session, self.old, self.model = session, old, model
        self.record = ModelRecord(model)
        self.problems: list[str] = []
        self.run: OldRun | None = None
        self.at = self.latest = datetime.min
        self.premature: dict[str, list[Window]] = defaultdict(list)

    def _key(self, name: str) -> str:
        return f"{self.model}/{name}"

    def _replays(self, run: OldRun) -> bool:
        return run.as_of.date() < self.record.local(run.at, run.monitor).date()

    def _add(self, payload: e.Payload, monitor: str = "", actor: str = SYSTEM) -> Entry:
        # What is restated out of order must not seem to have been known before what precedes it.
        dated = self.latest = max(self.at, self.latest)
        if self.run and self._replays(self.run) and not self.record.has_run_live:
            zone = self.record.monitors[self.run.monitor].declared.zone
            dated = max(to_utc(self.run.as_of, zone), self.record.replayed_to or datetime.min)
        entry = self.session.append(self.model, payload, monitor, actor, dated)
        self.record.apply(entry)
        return entry

    def _within_run(self, name: str, as_of: datetime) -> datetime:
        """Returns the date, which a mistyped `--as-of` may have put in the future."""
        as_of = min(as_of, self.record.local(self.at, name).replace(hour=23, minute=59, second=59))
        if self.run and (self.run.monitor, self.run.as_of.date()) != (name, as_of.date()):
            self._end_run()
        self.run = self.run or OldRun(name, as_of, self.at)
        return min(as_of, self.run.as_of)

    def _end_run(self, last: Row | None = None) -> None:
        """`last` is the monitor's row, for its latest run."""
        run = self.run
        if run is None:
            return
        monitor = self.record.monitors[run.monitor]
        interrupted_at, self.at = self.at, run.at
        for attempt in run.attempts:
            self._add(attempt, run.monitor)
        if monitor.terms and self.record.champion:
            self._stand(monitor, run.as_of, unpacked(last.standing) if last else None)
            overdue = overdue_at(
                monitor.declared.schedule if last else None, monitor.period, monitor.declared.zone, run.at
            )
            self._add(e.RunFinished(run.as_of, run.at, overdue, self._replays(run), False), run.monitor)
        self.run, self.at = None, interrupted_at

    def _stand(self, monitor: MonitorRecord, as_of: datetime, stored: list[Said] | None) -> None:
        policy, present = monitor.policy, presences(self.record, monitor, as_of)
        assert policy and monitor.terms and self.record.champion
        stale = {each["rule"]: each["verdicts"][0]["value"] for each in stored or () if each["verdicts"]}
        for version in dict.fromkeys([self.record.champion, *(each.version for each in monitor.current())]):
            windows = monitor.current(version)
            judged = [JudgedWindow(self.session, self.model, each) for each in windows]
            rules = [rule_state(rule, judged) for rule in policy.rules if rule.metric != "staleness"]
            for rule in policy.rules:
                if rule.metric == "staleness" and version == self.record.champion and stale.get(rule.name) is not None:
                    rules.append(staleness_state(rule, stale[rule.name], as_of))
            entry = Standing(version, present.get(version, "absent"), windows, rules).entry(monitor.terms.policy_hash)
            if entry != monitor.versions.get(version):
                self._add(entry, monitor.name)

    def _declare(self, name: str) -> None:
        if name not in self.record.monitors:
            self._add(self.old.declaration(self._key(name)), name)

    def restate(self, event: Row, said: Said) -> None:
        self.at, kind = datetime.fromisoformat(event.at.removesuffix("Z")), event.kind
        if "monitor" in said:
            self._declare(said["monitor"])
        if event.actor not in (SYSTEM, "unknown") and kind != "challenger built":
            self._end_run()
        if kind.startswith("policy ") or kind == "settings changed":
            self._end_run()
            self._adopt(kind, said)
        elif kind == "window judged":
            self._window(event, said)
        elif kind.startswith("finding "):
            self._finding(event, said)
        elif kind in CHAMPION:
            self._champion(event, said)
        elif kind.startswith(("challenger ", "repair ")):
            self._repair(event, said)
        elif kind == "break accepted":
            self._add(e.BreakAccepted(said["reason"], said["identity"], said["head"]), actor=event.actor)

    def _adopt(self, kind: str, said: Said) -> None:
        name = said["monitor"]
        terms, changes = self.record.monitors[name].terms, []
        if kind != "policy adopted":
            changes = [e.Change(f"the {kind}", "policy", None, False)]
        if kind.startswith("policy "):
            terms = self.old.terms(self._key(name), said["policy"], said["hash"])
        assert terms
        self._add(e.TermsAdopted(terms, changes, self.record.local(self.at, name)), name)

    def _window(self, event: Row, said: Said) -> None:
        name, key = said["monitor"], self._key(said["monitor"])
        row = self.old.revisions[key, said["data"], said["version"], said["revision"]]
        as_of, monitor = self._within_run(name, row.as_of), self.record.monitors[name]
        first = self.old.measured[key, said["data"]][0]
        window = Window(first.start, first.end)
        if window not in monitor.windows or monitor.windows[window].measured.source.fingerprint != said["data"]:
            self._add(self.old.measurement(self.session, key, said["data"]), name)
        if row.as_of.date() > as_of.date():
            self.premature[name].append(window)
        stored = blobs.VERDICTS.header + row.judged
        verdicts = [verdict.to_dict() for verdict in blobs.VERDICTS.decode(stored)]
        if (row.status, digest(verdicts)) != (said["status"], said["verdicts"]):
            self.problems.append(f"the verdicts of event {event.seq} (window judged) were edited before the upgrade.")
        judged = e.WindowJudged(
            measurement=monitor.windows[window].measurement,
            version=said["version"],
            revision=said["revision"],
            status=said["status"],
            policy=said["policy"],
            edition=1,
            verdicts=self.session.put(self.model, stored),
            as_of=as_of,
            run_key=digest(key, row.id, said["data"], row.policy_hash),
        )
        self._add(judged, name)

    def _finding(self, event: Row, said: Said) -> None:
        number, kind, row = said["finding"], event.kind, self.old.findings.get(said["finding"])
        if kind == "finding opened":
            self._open(event, said, row)
            return
        finding = self.record.findings[number]
        if kind in ("finding closed", "finding superseded"):
            as_of = datetime.fromisoformat(said["as_of"])
            if kind == "finding closed" and finding.monitor:
                as_of = self._within_run(finding.monitor, as_of)
            state: e.Ending = "closed" if kind == "finding closed" else "superseded"
            self._add(e.FindingEnded(number, state, said["why"], as_of), finding.monitor)
        elif kind == "finding reopened":
            self._add(e.FindingReopened(number), finding.monitor)
        elif kind == "finding acknowledged":
            self._add(e.FindingAcknowledged(said["reason"], said["identity"], number), finding.monitor, event.actor)
        elif kind == "finding waived":
            waived = e.FindingWaived(said["reason"], said["identity"], number, datetime.fromisoformat(said["until"]))
            self._add(waived, finding.monitor, event.actor)

    def _open(self, event: Row, said: Said, row: Row | None) -> None:
        as_of = datetime.fromisoformat(said["as_of"])
        if row is None:
            self.problems.append(f"finding {said['finding']}, of event {event.seq}, was removed before the upgrade.")
            name = self.run.monitor if self.run else next(iter(self.record.monitors))
            kind, since, account = "breach", as_of, e.Account(said["title"], said["text"], "watch")
        else:
            name = self.old.monitors[row.monitor].name
            kind, since, account = row.kind, row.since, self.old.account(row, said["text"])
        self._declare(name)
        if kind == "failure":
            self._end_run()
        else:
            as_of = self._within_run(name, as_of)
        subject = said["title"] if kind == "breach" else ""
        opened = e.FindingOpened(said["finding"], kind, said["version"], subject, account, since, as_of)  # type: ignore[arg-type]
        self._add(opened, "" if kind == "alias" else name)

    def _champion(self, event: Row, said: Said) -> None:
        effective = datetime.fromisoformat(said["effective"])
        change = CHAMPION[event.kind](
            said["reason"], said.get("identity"), said["version"], said["previous"], effective
        )
        self._add(change, actor=event.actor)
        applied = [row.applied for row in self.old.reigns if (row.model, row.at) == (self.model, effective)]
        if self.record.alias_due and all(applied):
            self._add(e.AliasSet(said["version"]))

    def _repair(self, event: Row, said: Said) -> None:
        kind, version = event.kind, said.get("version")
        if kind == "repair asked for":
            asked = e.RepairRequested(said["reason"], said["identity"], said["finding"], said["action"])
            self._add(asked, self.record.findings[said["finding"]].monitor, event.actor)
        elif kind == "repair failed":
            text = f"govern could not {said['action']} the model: {said['why']}. The champion is unchanged."
            self._attempt(said["findings"], None, text)
        elif kind == "challenger built":
            row = self.old.versions[self.model, said["version"]]
            built, name = (
                self.old.challenger(self.session, self.model, row.version),
                self.old.monitors[row.monitor].name,
            )
            self._within_run(name, built.as_of)
            self._add(built, name, event.actor)
            self._attempt(built.findings, version, attempt_text(said["action"], built, row.gate["rows"]))
        elif kind == "challenger shadowed":
            challenger = self.record.challengers[said["version"]]
            shadow = self.old.versions[self.model, challenger.version].lineage["shadow"]
            if shadow["rows"] == said["rows"]:  # only the latest was kept
                gate = self.session.put(self.model, blobs.GATE.encode(blobs.converted(shadow, blobs.StoredGate)))
                self._add(e.ChallengerShadowed(challenger.version, challenger.seen_until, gate), challenger.monitor)
        elif event.actor != SYSTEM:
            self._add(e.ChallengerRejected(said["reason"], said["identity"], said["version"]), actor=event.actor)
        else:
            self._add(e.ChallengerEnded(said["version"], kind.removeprefix("challenger "), said["reason"]))

    def _attempt(self, findings: list[int], version: str | None, text: str) -> None:
        """The rest of it is in the `actions` of a window, in the order in which they were taken."""
        name = self.record.findings[findings[0]].monitor
        monitor, noted = self.record.monitors[name], self.old.actions[self._key(name)]
        matching = [(place, each) for place, actions in noted.items() for each in actions if each["version"] == version]
        place, action = min(matching, key=lambda each: each[1]["as_of"])
        noted[place].remove(action)
        as_of = self._within_run(name, datetime.fromisoformat(action["as_of"]))
        window = [each.seq for each in monitor.revisions.values() if (each.window.start, each.version) == place]
        row = self.old.findings.get(findings[0])
        assert self.run
        attempt = e.RepairAttempted(
            findings=findings,
            action=action["action"],
            result=action["result"],
            version=version,
            reason=action["reason"],
            text=text,
            cause=action["cause"],
            window=max(window, default=None),
            until=max((each.window.end for each in monitor.current() if each.final), default=as_of),
            fitted=bool(version or (row and row.repair.get("fitted", "").startswith(action["as_of"]))),
            as_of=as_of,
        )
        self.run.attempts.append(attempt)

    def finish(self) -> None:
        """What only the tables knew: each monitor's latest run, what each finding says now, and who has been told."""
        self._end_run()
        for finding in list(self.record.findings.values()):
            self._bring_up_to_date(finding.id)
        monitors = [row for row in self.old.monitors.values() if row.model == self.model and row.ran_at]
        for row in sorted(monitors, key=lambda each: each.ran_at):
            self.at = row.ran_at
            self._declare(row.name)
            self._within_run(row.name, row.as_of)
            self._end_run(row)
        self.at = now()
        for name, windows in self.premature.items():
            reason = "A run was dated in the future, so these windows were judged before their time."
            self._add(e.Restated(reason, None, min(windows).start, max(windows).end), name)
        self._alerts()
        self._add(e.LedgerMigrated(self.problems))

    def _bring_up_to_date(self, number: int) -> None:
        finding, row = self.record.findings[number], self.old.findings.get(number)
        if row is None:
            return
        if row.state != finding.state:
            self.problems.append(f"the state of finding {number} was edited before the upgrade.")
        if row.text != finding.text:
            self._add(e.FindingUpdated(number, replace(finding.account, text=row.text)), finding.monitor)
        if row.told and finding.is_open:
            told = min(row.told, to_local(now(), self.record.zone))
            self._add(e.FindingTold(number, told, 0, row.told_about, None), finding.monitor)

    def _alerts(self) -> None:
        """Each alert's first row was the one for the run's own summary."""
        alert = None
        for row in self.old.outbox:
            monitor = self.old.monitors.get(row.monitor)
            if not monitor or monitor.model != self.model:
                continue
            if not row.channel or alert is None:
                self._declare(monitor.name)
                alert = self._add(e.AlertQueued(**{k: v for k, v in row.news.items() if k != "model"}), monitor.name)
            if row.state == "due":
                self.session.enqueue(alert, monitor.name, row.channel, row.recipient)


def restate(connection: sa.Connection) -> None:
    old = OldTables(connection)
    with Session(connection) as database:
        session = LedgerSession(database)
        upgrades: dict[str, ModelUpgrade] = {}
        for event, said in old.events:
            if event.kind == e.ServerStarted.KIND:
                session.append("", e.ServerStarted(said["authentication"]))
                continue
            upgrade = upgrades.setdefault(event.model, ModelUpgrade(session, old, event.model))
            try:
                upgrade.restate(event, said)
            except (KeyError, IndexError, ValueError):
                problem = f"what event {event.seq} ({event.kind}) refers to was removed before the upgrade."
                upgrade.problems.append(problem)
        for upgrade in upgrades.values():
            upgrade.finish()
        database.flush()
