"""Open, update and end findings from what is true now, and note the alerts and repairs that follow."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from govern.alerts.message import Alert
from govern.data.checks import Check, failure_text
from govern.data.subgroups import describe
from govern.data.windows import windows_from
from govern.ledger.book import Book
from govern.ledger.packing import pack
from govern.ledger.tables import Finding, Measured, MonitorState, Revision
from govern.pipeline.champions import end_finding, open_finding
from govern.pipeline.job import Job
from govern.pipeline.pull import Plan
from govern.pipeline.stored import distrust, seen
from govern.policy import wording
from govern.policy.rule_state import LASTING, RuleState, standings, version_status
from govern.policy.schema import Rule
from govern.policy.verdicts import Status, Verdict, worst
from govern.repair.diagnosis import diagnose

MOST_TOLD = 3
MOST_NAMED = 20
DIAGNOSED = 4
"""A diagnosis reads this many windows since the harm began, or as many as the breach pooled."""
SILENCE = "Predictions have stopped"
WEEKEND = timedelta(days=4)


def _name(verdict: Verdict) -> str:
    return f"{describe(verdict.subgroup)}|{verdict.feature}"


def breach_text(rule: Rule, found: RuleState, period: str) -> str:
    breaches = wording.most_telling(rule, [verdict for verdict in found.verdicts if verdict.status == "breach"])
    lines = [wording.sentence(rule, verdict, period) for verdict in breaches[:MOST_TOLD]]
    if rest := [describe(each.subgroup) if each.subgroup else str(each.feature) for each in breaches[MOST_TOLD:]]:
        lines.append(
            f"Also beyond the limit: {'; '.join(rest[:MOST_NAMED])}{' and others' * (len(rest) > MOST_NAMED)}."
        )
    return " ".join(lines) + (f" The signs go back to {found.since:%Y-%m-%d}." if found.since else "")


@dataclass
class Review:
    """It reads only the ledger's present state, so running it again changes nothing."""

    job: Job
    book: Book
    state: MonitorState
    plan: Plan
    champion: str
    quarantined: list[Measured] = field(default_factory=list)

    def run(self) -> None:
        job, windows = self.job, self.book.windows(self.job.key)
        self.open = {
            (each.kind, each.title, each.version): each for each in self.book.findings(monitor=job.key, state="open")
        }
        self._quarantines(windows)
        for finding in [each for each in self.open.values() if each.kind == "failure"]:
            self._close(finding, None, "Monitoring has run to its end again.")
        live = self._live(windows)
        for version in live:
            own = [each for each in windows if each.measured.version == version]
            found = standings(job.policy, own) + (list(self._staleness()) if version == self.champion else [])
            for standing in found:
                self._rule(version, standing, own)
            if version == self.champion:
                alias: list[Status] = ["breach" for kind, _, _ in self.open if kind == "alias"]
                self.state.status = worst([version_status(found, own), self._silence(), *alias])
                self.state.version, self.state.standing = version, pack(found)
        for (kind, title, version), finding in self.open.items():  # type: ignore[assignment]
            if (
                finding.state == "open"
                and kind in ("breach", "unjudged")
                and (version not in live or not job.policy.rule(title))
            ):
                why = "Its version no longer scores." if version not in live else "Its rule has left the policy."
                end_finding(self.book, finding, "superseded", job.as_of, why)
            elif kind == "alias":
                self._raise(
                    finding.kind,
                    finding.title,
                    finding.version,
                    finding.text,
                    "An approver should approve the change, or roll it back.",
                )

    def _live(self, windows: Sequence[Revision]) -> list[str]:
        """The champion, and any version beside it in the latest window that is not a former champion."""
        former = {reign.version for reign in self.book.reigns(self.job.model)}
        beside = [each.measured.version for each in windows if each.measured.start == windows[-1].measured.start]
        return [self.champion, *(version for version in beside if version not in former)]

    def _tell(self, kind: str, finding: Finding, text: str, doing: str, rule: Rule | None) -> None:
        owner = (rule.owner if rule else None) or self.job.monitor.owner
        news = Alert(
            kind,
            finding.model,
            finding.version or self.champion,
            finding.title,
            text,
            doing,
            finding.id,
            rule.severity if rule else None,
            owner,
        )
        self.job.desk.tell(self.book, self.state, news, self.job.policy, rule)
        finding.told = self.job.as_of

    def _raise(
        self,
        kind: str,
        title: str,
        version: str | None,
        text: str,
        doing: str,
        rule: Rule | None = None,
        since: datetime | None = None,
        worse: bool = False,
    ) -> Finding:
        """Open the finding or keep it current. People hear when it opens or worsens, and are reminded."""
        job = self.job
        if not (finding := self.open.get((kind, title, version))):
            finding = self.open[kind, title, version] = open_finding(
                self.book, self.state, kind, title, version, text, job.as_of, since
            )
        finding.text, waiver = text, self.book.waivers([finding])[-1:]
        if waiver and job.as_of < waiver[0].until:
            return finding
        if finding.told is None:
            self._tell("opened" if kind == "breach" else kind, finding, text, doing, rule)
        elif worse:
            self._tell("worsened", finding, text, doing, rule)
        elif waiver and finding.told < waiver[0].until:
            self._tell("reminder", finding, f"Its waiver ended on {waiver[0].until:%Y-%m-%d}. {text}", doing, rule)
        elif job.as_of - finding.told >= job.policy.remind_every and not finding.acknowledged_by:
            self._tell("reminder", finding, text, doing, rule)
        return finding

    def _close(self, finding: Finding | None, rule: Rule | None, text: str) -> None:
        if finding and finding.state == "open":
            if finding.told and not self.book.waiver(finding, self.job.as_of):
                self._tell("closed", finding, text, "", rule)
            end_finding(self.book, finding, "closed", self.job.as_of, text)

    def _rule(self, version: str, found: RuleState, windows: Sequence[Revision]) -> None:
        rule, period = self.job.policy.rule(found.rule), self.job.monitor.window
        assert rule
        telling = (
            wording.sentence(rule, wording.most_telling(rule, found.verdicts)[0], period) if found.verdicts else ""
        )
        finding = self.open.get(("breach", rule.name, version))
        if found.status == "breach":
            self._breach(version, rule, found, finding, windows)
        elif found.status != "unknown" and all(verdict.harm is None for verdict in found.verdicts):
            self._close(finding, rule, f"It is back within its limit. {telling}")
        if found.unjudged < LASTING:
            self._close(
                self.open.get(("unjudged", rule.name, version)) if not found.unjudged else None,
                rule,
                "The rule can be judged again.",
            )
        else:
            reason = next(
                (
                    v.reason
                    for each in reversed(windows)
                    if each.final or not rule.needs_outcomes
                    for v in each.verdicts
                    if v.rule == rule.name and v.reason
                ),
                None,
            )
            text = f"The last {found.unjudged} {period}s could not be judged: {reason}."
            self._raise(
                "unjudged",
                rule.name,
                version,
                text,
                "Until the data allows it, harm under this rule would go unseen.",
                rule,
            )

    def _breach(
        self, version: str, rule: Rule, found: RuleState, finding: Finding | None, windows: Sequence[Revision]
    ) -> None:
        breaches = [verdict for verdict in found.verdicts if verdict.status == "breach" and verdict.value is not None]
        told = finding.told_about if finding else {}
        # Worse means a new group in breach, or one whose whole interval is now past the one last told.
        spans = {
            _name(v): sorted(rule.limit.excess(end) for end in (v.low, v.value, v.high) if end is not None)
            for v in breaches
        }
        worse = any(name not in told or (ends[0] > told[name] and not rule.is_fact) for name, ends in spans.items())
        before = finding.told if finding else None
        diagnosis = self._diagnosis(version, rule, found, finding, windows)
        doing = self._doing(rule, finding, version, diagnosis)
        finding = self._raise(
            "breach",
            rule.name,
            version,
            f"{breach_text(rule, found, self.job.monitor.window)} {diagnosis['text']}",
            doing,
            rule,
            found.since,
            worse,
        )
        finding.diagnosis = diagnosis
        if finding.told != before or worse:
            finding.told_about = told | {name: ends[-1] for name, ends in spans.items()}
        final = [each for each in windows if each.final and not each.quarantined]
        if (
            rule.action
            and diagnosis["cause"] != "bad data"
            and version == self.champion
            and not self.book.waiver(finding, self.job.as_of)
        ):
            self._want_repair(rule, finding, final[-1].measured.end if final else datetime.min)

    def _diagnosis(
        self, version: str, rule: Rule, found: RuleState, finding: Finding | None, windows: Sequence[Revision]
    ) -> dict[str, Any]:
        job = self.job
        usable = [
            each.measured
            for each in windows
            if not each.quarantined and each.window.start >= (found.since or datetime.min)
        ]
        judged = [each for each in usable if each.final and not distrust(each, job.policy)]
        recent = (judged or usable)[
            -max(DIAGNOSED, *(verdict.windows for verdict in found.verdicts if verdict.status == "breach")) :
        ]
        if finding and finding.diagnosis.get("of") == [each.id for each in recent]:
            return finding.diagnosis
        evidence = [each for each in (seen(job, self.book, one) for one in recent) if each.evidence]
        if not judged:
            evidence = [
                replace(each, evidence={key: tally.without_outcomes() for key, tally in each.evidence.items()})
                for each in evidence
            ]
        return asdict(diagnose(rule, evidence, job.monitor, job.baseline(version).profile if recent else None)) | {
            "of": [each.id for each in recent]
        }

    def _doing(self, rule: Rule, finding: Finding | None, version: str, diagnosis: dict[str, Any]) -> str:
        if diagnosis["cause"] == "bad data":
            return "Bad data gets no model change. Correct it at the source."
        if finding and finding.repair.get("text"):
            return str(finding.repair["text"])
        if rule.action and version == self.champion:
            ready = self._cooled_down(rule)
            return f"govern will {wording.ACTIONS[rule.action]}" + (
                f" after its cooldown, on {ready:%Y-%m-%d}." if ready > self.job.as_of else "."
            )
        return (
            f"No repair is automatic here. {rule.owner or self.job.monitor.owner or 'The model owner'} "
            "decides what to do."
        )

    def _cooled_down(self, rule: Rule) -> datetime:
        """When the monitor may next fit a model, for whichever finding it last did."""
        fitted = [each.repair["fitted"] for each in self.book.findings(monitor=self.job.key) if "fitted" in each.repair]
        cooldown = self.job.policy.cooldown if rule.cooldown is None else rule.cooldown
        return datetime.fromisoformat(max(fitted)) + cooldown if fitted else datetime.min

    def _want_repair(self, rule: Rule, finding: Finding, until: datetime) -> None:
        """A finding has one repair. Until that yields a sound challenger it is tried again, on new rows, after the
        cooldown."""
        repair = finding.repair
        if repair.get("state") in ("due", "done") or repair.get("until", "") >= until.isoformat():
            return
        if self._cooled_down(rule) <= self.job.as_of:
            finding.repair = repair | {"state": "due", "action": rule.action, "until": until.isoformat()}

    def _newest(self) -> datetime | None:
        if self.job.past_the_log and self.job.as_of > self.job.past_the_log:
            return self.job.as_of
        held = [contents.newest for start, contents in self.plan.pulled.contents.items() if start < self.job.as_of]
        return min(held[-1], self.job.as_of) if held else None

    def _staleness(self) -> Iterator[RuleState]:
        newest = self._newest()
        for rule in (rule for rule in self.job.policy.rules if rule.metric == "staleness" and newest):
            days = round((self.job.as_of - newest) / timedelta(days=1), 1)  # type: ignore[operator]
            status: Status = "breach" if rule.limit.excess(days) > 0 else "pass"
            yield RuleState(rule.name, status, [Verdict(rule.name, (), None, status, days, days, days)], since=newest)

    def _silence(self) -> Status:
        """Two whole windows without a prediction. The last verdicts stay the freshest there could be until the
        outcomes of those windows would have been final; after that the model is unknown."""
        job, newest = self.job, self._newest()
        last = (
            self.plan.windows[-1].window.end
            if self.plan.windows and newest and newest < self.plan.windows[-1].window.end
            else None
        )
        missed = windows_from(last, job.monitor.window, job.as_of) if last else iter(())
        began = next((each.end for at, each in enumerate(missed) if at and last and each.end - last >= WEEKEND), None)
        if began is None:
            self._close(self.open.get(("silence", SILENCE, None)), None, "Predictions are arriving again.")
            return "pass"
        self._raise(
            "silence",
            SILENCE,
            None,
            f"The last prediction is from {newest:%Y-%m-%d}.",
            "Check the scoring job and its log.",
            since=last,
        )
        return "unknown" if began + job.monitor.outcomes_final_after <= job.as_of else "watch"

    def _quarantines(self, windows: Sequence[Revision]) -> None:
        empty = {each.measured.start for each in windows if not each.measured.rows}
        # A daily log that is empty every Sunday is not news.
        weekly = self.job.monitor.window == "day"
        found = {
            each.window: each
            for each in self.quarantined
            if not (
                weekly and not each.rows and {each.start - timedelta(days=7), each.start + timedelta(days=7)} & empty
            )
        }
        if not found:
            return
        latest = list(found.values())[-MOST_NAMED // 2 :]
        text = " ".join(
            f"{each.window.name}: {failure_text([Check(**check) for check in each.checks])}." for each in latest
        )
        text += f" So were {len(found) - len(latest)} earlier windows." * (len(found) > len(latest))
        title = f"bad data in {latest[0].window.name}" if len(found) == 1 else f"bad data in {len(found)} windows"
        doing = (
            "These rows are not judged and never trained on. Correct them at the source, "
            "and the next run reads them again."
        )
        news = Alert("quarantine", self.job.model, latest[-1].version, title, text, doing, owner=self.job.monitor.owner)
        self.job.desk.tell(self.book, self.state, news, self.job.policy)
