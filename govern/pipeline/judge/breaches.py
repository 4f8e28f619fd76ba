"""Open, update and end the findings of breached rules, from where each version stands."""

from dataclasses import dataclass, replace
from datetime import datetime

from govern.data.subgroups import describe
from govern.governance import edits
from govern.governance.alerting import FindingAlerts
from govern.governance.findings import Finding
from govern.governance.recorder import Recorder
from govern.ledger.formats import digest
from govern.ledger.formats import entries as e
from govern.pipeline.judge.evidence import distrust, window_evidence
from govern.pipeline.judge.standing import Standing
from govern.pipeline.repair_plan import cooled_down, due_repairs
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.policy import wording
from govern.policy.disclosure import visible
from govern.policy.rule_state import RuleState
from govern.policy.schema import SEVERITIES, Rule
from govern.policy.verdicts import Verdict
from govern.repair.diagnosis import diagnose
from govern.report.wording import counted, repair_text

MOST_TOLD = 3
MOST_NAMED = 20
DIAGNOSED = 4
"""A diagnosis reads this many windows since the harm began, or as many as the breach pooled."""


@dataclass(frozen=True)
class Breach:
    finding: int
    rule: Rule
    verdicts: list[Verdict]
    """Those in breach."""


def breach_text(rule: Rule, state: RuleState, period: str, smallest: int) -> str:
    shown = [each for each in visible(state.verdicts, smallest) if each.status == "breach"]
    breaches = wording.most_telling(rule, shown)
    lines = [wording.sentence(rule, verdict, period, state.last_judged) for verdict in breaches[:MOST_TOLD]]
    rest = [describe(each.subgroup) if each.subgroup else str(each.feature) for each in breaches[MOST_TOLD:]]
    if rest:
        others = " and others" if len(rest) > MOST_NAMED else ""
        lines.append(f"Also beyond the limit: {'; '.join(rest[:MOST_NAMED])}{others}.")
    if unnamed := len(state.breaches) - len(breaches):
        lines.append(f"Beyond the limit, and too small to name: {counted(unnamed, 'group')}.")
    if state.since:
        lines.append(f"The signs go back to {state.since:%Y-%m-%d}.")
    return " ".join(lines)


class Breaches:
    """It reads only the record's present state, so running it again changes nothing."""

    def __init__(self, settings: MonitorSettings, services: RunServices, recorder: Recorder, as_of: datetime) -> None:
        self.settings, self.services, self.recorder, self.as_of = settings, services, recorder, as_of
        self.record = recorder.record
        self.monitor = self.record.monitors[settings.name]
        self.alerts = FindingAlerts(recorder, settings.name, as_of)

    def review(self, live: list[Standing]) -> None:
        policy = self.settings.policy
        known = {(each.version, each.subject): each for each in self.record.open_findings(self.monitor.name, "breach")}
        breaches = []
        for standing in live:
            for state in standing.rules:
                rule, finding = policy.rule(state.rule), known.pop((standing.version, state.rule), None)
                assert rule
                if state.status == "breach":
                    breaches.append(self._open(standing, rule, state, finding))
                elif finding and state.status != "unknown" and all(each.harm is None for each in state.verdicts):
                    self._close(finding, rule, state)
        for finding in known.values():
            if policy.rule(finding.subject) and not (finding.touch and finding.touch.measuring):
                self.recorder.end_finding(finding, "superseded", "Its version no longer scores.", self.as_of)
            else:
                edit = finding.touch.edit if finding.touch else "Its rule has left the policy."
                self.alerts.end_by_edit(finding, edit)
        leaders = {each.finding: self._leader(each, breaches) for each in breaches}
        for breach in breaches:
            followers = [each.rule.name for each in breaches if leaders[each.finding] == breach.finding]
            self._tell(breach, leaders[breach.finding], followers)

    def _close(self, finding: Finding, rule: Rule, state: RuleState) -> None:
        over = "It is back within its limit." if state.status == "pass" else "The breach is over."
        shown = wording.most_telling(rule, visible(state.verdicts, self.monitor.declared.smallest_group))
        telling = [wording.sentence(rule, each, self.monitor.period) for each in shown[:1]]
        self.alerts.close(finding, " ".join([over, *telling]))

    def _open(self, standing: Standing, rule: Rule, state: RuleState, finding: Finding | None) -> Breach:
        diagnosis, evidence = self._diagnosis(standing, rule, state, finding)
        text = f"{breach_text(rule, state, self.monitor.period, self.monitor.declared.smallest_group)} {diagnosis.text}"
        account = e.Account(rule.name, text, "watch", diagnosis, evidence)
        finding = self.recorder.open_finding(
            self.monitor.name, "breach", account, self.as_of, standing.version, rule.name, state.since
        )
        if finding.touch and self._seen_since_edit(finding, standing, rule, state):
            self.recorder.add(e.FindingTouched(finding.id, None, False), self.monitor.name)
        return Breach(finding.id, rule, state.breaches)

    def _seen_since_edit(self, finding: Finding, standing: Standing, rule: Rule, state: RuleState) -> bool:
        """Whether the harm shows under the edited settings too. From then on, its end is a recovery again."""
        assert finding.touch and self.monitor.terms
        if state.revision is None:
            return True
        if not finding.touch.measuring:
            return state.revision > finding.touch.seq
        since = max(each.since or datetime.min for each in state.breaches)
        pooled = [each for each in standing.windows if each.window.start >= since]
        current = self.monitor.terms.threshold
        return all(
            each.judged.measurement > finding.touch.seq
            and (each.measured.threshold == current or not edits.rests_on_threshold(rule))
            for each in pooled
        )

    def _diagnosis(
        self, standing: Standing, rule: Rule, state: RuleState, finding: Finding | None
    ) -> tuple[e.StoredDiagnosis, str]:
        policy, model = self.settings.policy, self.record.model
        valid = [each for each in standing.windows if not each.quarantined]
        usable = [
            each
            for each in valid
            if each.window.start >= (state.since or datetime.min)
            and (each.measured.source.reading, each.measured.reference)
            == (valid[-1].measured.source.reading, self.monitor.reference)
        ]
        final = [each for each in usable if each.final and not distrust(each.part, policy)]
        pooled = max(DIAGNOSED, *(verdict.windows for verdict in state.breaches))
        # A rule that needs no outcomes is breached in the latest windows, final or not.
        recent = (final if final and (rule.needs_outcomes or not rule.is_about_inputs) else usable)[-pooled:]
        features = sorted({each.feature for each in state.breaches if each.feature})
        read = digest([each.measured.source.fingerprint for each in recent], features)
        if finding and finding.account.diagnosis and finding.account.evidence == read:
            return finding.account.diagnosis, read
        evidence = [window_evidence(self.recorder.session, model, each.measured, each.part, policy) for each in recent]
        evidence = [each for each in evidence if each.evidence]
        if not final or rule.is_about_inputs:
            evidence = [
                replace(each, evidence={key: group.without_outcomes() for key, group in each.evidence.items()})
                for each in evidence
            ]
        profile = None
        if recent:
            profile = self.services.baseline(self.record, standing.version, recent[-1].measured.threshold).profile
        diagnosis = diagnose(rule, evidence, self.settings.monitor, profile, features)
        return e.StoredDiagnosis(diagnosis.cause, diagnosis.segment, diagnosis.text), read

    def _leader(self, breach: Breach, among: list[Breach]) -> int | None:
        """Harm that is everywhere breaches a rule on all rows and its twin by group. It is told once, as the first."""
        own = self.record.findings[breach.finding]
        if not breach.rule.for_each or not own.account.diagnosis or own.account.diagnosis.segment:
            return None
        for other in among:
            theirs = self.record.findings[other.finding]
            twin = not other.rule.for_each and other.rule.metric == breach.rule.metric and theirs.version == own.version
            same_subjects = {each.feature for each in breach.verdicts} <= {each.feature for each in other.verdicts}
            as_grave = SEVERITIES.index(other.rule.severity) >= SEVERITIES.index(breach.rule.severity)
            if twin and same_subjects and as_grave and not theirs.waiver(self.as_of):
                return other.finding
        return None

    def _tell(self, breach: Breach, leader: int | None, followers: list[str]) -> None:
        finding, rule = self.record.findings[breach.finding], breach.rule
        told = finding.told.excess if finding.told else {}
        # Worse means a new group in breach, or one whose whole interval is now past the one last told.
        worse, excess = False, {}
        for verdict in breach.verdicts:
            name = f"{describe(verdict.subgroup)}|{verdict.feature}"
            if verdict.subgroup and verdict.rows < self.monitor.declared.smallest_group and name not in told:
                name = digest(name)
            ends = [rule.limit.excess(end) for end in (verdict.low, verdict.value, verdict.high) if end is not None]
            worse |= name not in told or (min(ends) > told[name] and not rule.is_fact)
            excess[name] = max(ends)
        also = f"The same harm breaches {' and '.join(repr(name) for name in followers)}." if followers else ""
        news = "worsened" if worse else None
        self.alerts.keep_told(
            finding, self._doing(finding, rule), news=news, excess=excess, covered_by=leader, also=also
        )

    def _doing(self, finding: Finding, rule: Rule) -> str:
        owner = rule.owner or self.settings.monitor.owner or "The model owner"
        if finding.account.diagnosis and finding.account.diagnosis.cause == "bad data":
            return "Bad data gets no model change. Correct it at the source."
        if finding.version != self.record.champion:
            return f"Version {self.record.champion} is the champion, and only that is repaired. {owner} decides."
        due = due_repairs(self.record, self.monitor, self.settings.policy, self.as_of)
        if any(each.finding.id == finding.id for each in due):
            return f"govern will {wording.ACTIONS[due[0].action]}."
        if said := repair_text(self.record, finding):
            return said
        if not rule.action:
            return f"No repair is automatic here. {owner} decides what to do."
        if self.record.waiting and self.record.waiting.monitor != self.monitor.name:
            waiting = self.record.waiting
            return f"Version {waiting.version}, a repair built under monitor {waiting.monitor}, waits for approval."
        ready = cooled_down(self.record, self.monitor.name, self.settings.policy, rule)
        when = (
            f"after its cooldown, on {ready:%Y-%m-%d}"
            if ready > self.as_of
            else "when there are outcomes to learn from"
        )
        return f"govern will {wording.ACTIONS[rule.action]} {when}."
