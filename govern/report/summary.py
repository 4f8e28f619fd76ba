"""A model's state with the stored evidence behind it, one version at a time, ready to be shown."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from govern.config.task import Task
from govern.data.subgroups import describe
from govern.governance.challengers import Challenger
from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord, Revision, policy_of, version_order
from govern.governance.record import ModelRecord, Promotion
from govern.governance.state import ModelState
from govern.ledger.formats import blobs
from govern.ledger.formats.entries import RuleSummary
from govern.ledger.session import LedgerSession
from govern.policy import wording as rule_wording
from govern.policy.disclosure import visible
from govern.policy.schema import Policy, Rule
from govern.policy.verdicts import Status, Verdict
from govern.report import wording


def known_versions(record: ModelRecord) -> list[str]:
    judged = {version for monitor in record.monitors.values() for version in monitor.versions}
    return sorted({*judged, *record.challengers, *(each.version for each in record.promotions)}, key=version_order)


@dataclass(frozen=True)
class RuleLine:
    rule: Rule
    status: Status
    text: str
    verdicts: list[Verdict]
    """The worst first, without very small groups."""


@dataclass(frozen=True, eq=False)
class Section:
    """One version under one monitor."""

    session: LedgerSession
    model: str
    monitor: MonitorRecord
    version: str

    @cached_property
    def windows(self) -> list[Revision]:
        return self.monitor.current(self.version)

    @cached_property
    def task(self) -> Task:
        return self.monitor.task

    @property
    def period(self) -> str:
        return self.monitor.period

    @property
    def smallest(self) -> int:
        return self.monitor.declared.smallest_group

    @property
    def policy_hash(self) -> str:
        return self.monitor.versions[self.version].policy

    @property
    def policy(self) -> Policy:
        return self.monitor.policy_named(self.policy_hash)

    @cached_property
    def _verdicts(self) -> dict[int, list[Verdict]]:
        return {}

    def verdicts(self, revision: Revision) -> list[Verdict]:
        if revision.seq not in self._verdicts:
            self._verdicts[revision.seq] = self.session.get(self.model, blobs.VERDICTS, revision.judged.verdicts)
        return self._verdicts[revision.seq]

    def summary(self, revision: Revision) -> blobs.WindowSummary:
        return self.session.get(self.model, blobs.SUMMARY, revision.part.summary)

    def _last_judged(self, rule: Rule, said: RuleSummary) -> str | None:
        due = [each.window for each in self.windows if each.final or not rule.needs_outcomes]
        if said.revision is None or not due:
            return None
        window = self.monitor.revisions[said.revision].window
        return window.name if window < due[-1] else None

    def _line(self, rule: Rule, said: RuleSummary) -> RuleLine:
        if said.revision is None:
            verdicts = [Verdict(rule.name, (), None, said.status, said.days, said.days, said.days, reason=said.reason)]
        else:
            judged = self.verdicts(self.monitor.revisions[said.revision])
            verdicts = [each for each in judged if each.rule == rule.name and (each.estimated or not said.estimated)]
        shown = rule_wording.most_telling(rule, visible(verdicts, self.smallest))
        text = "Its groups are too small to show."
        if shown:
            text = rule_wording.sentence(rule, shown[0], self.period, self._last_judged(rule, said))
            if said.status in ("watch", "breach") and shown[0].status != said.status:
                text = "A group that is too small to show is beyond the limit."
            elif said.status == "unknown" and shown[0].tentative:
                text = f"No group has enough evidence to be judged. {text}"
        if said.groups_not_judged and said.status != "unknown":
            text += f" {wording.counted(said.groups_not_judged, 'group')} could not be judged."
        return RuleLine(rule, said.status, text, shown)

    @cached_property
    def rules(self) -> list[RuleLine]:
        policy = self.policy
        summaries = self.monitor.versions[self.version].rules
        return [self._line(rule, said) for said in summaries if (rule := policy.rule(said.rule))]


@dataclass(frozen=True, eq=False)
class VersionSummary:
    session: LedgerSession
    state: ModelState
    version: str

    @property
    def record(self) -> ModelRecord:
        return self.state.record

    @property
    def model(self) -> str:
        return self.state.model

    @cached_property
    def sections(self) -> list[Section]:
        """One for each monitor that has judged it. A live version has none for a retired monitor."""
        monitors = self.record.active if self.is_live else list(self.record.monitors.values())
        judging = [each for each in monitors if self.version in each.versions]
        return [Section(self.session, self.model, monitor, self.version) for monitor in judging]

    @property
    def is_champion(self) -> bool:
        return self.version == self.record.champion

    @property
    def is_live(self) -> bool:
        """It shows the model's status, since it has a part in it."""
        return self.version in self.state.live_versions

    @property
    def is_waiting(self) -> bool:
        return self.challenger is not None and self.challenger.state == "waiting"

    @property
    def is_current(self) -> bool:
        return self.is_live or self.is_waiting

    @property
    def challenger(self) -> Challenger | None:
        return self.record.challengers.get(self.version)

    @cached_property
    def details(self) -> blobs.ChallengerDetails | None:
        return self.session.get(self.model, blobs.DETAILS, self.challenger.built.details) if self.challenger else None

    def rule_change(self, name: str) -> str:
        """`region = west: 77% to 81%`, for the group that the challenger leaves furthest out."""
        assert self.challenger and self.details
        rule = policy_of(self.challenger.terms).rule(name)
        smallest = self.record.monitors[self.challenger.monitor].declared.smallest_group
        changes = [each for each in self.details.gate.rule_changes if each.rule == name and each.rows >= smallest]
        if not rule or not changes:
            return ""
        worst = max(changes, key=lambda each: (each.worse, rule.limit.excess(each.challenger)))
        ends = (rule_wording.figure(each, rule_wording.in_percent(rule)) for each in (worst.champion, worst.challenger))
        return f"{describe(worst.subgroup)}: {' to '.join(ends)}"

    @cached_property
    def shadow(self) -> blobs.StoredGate | None:
        return self.session.find(self.model, blobs.GATE, self.challenger.shadow) if self.challenger else None

    @property
    def promotions(self) -> list[Promotion]:
        """Those that made it champion, or replaced it."""
        return [each for each in self.record.promotions if self.version in (each.version, each.previous)]

    @property
    def role(self) -> str:
        if self.is_champion:
            return "retired" if self.record.retired else "champion"
        if self.challenger and self.challenger.state not in ("promoted", "rolled back"):
            return f"challenger, {self.challenger.state}"
        return "former champion" if self.promotions else "not the champion"

    @property
    def as_of(self) -> datetime:
        """A version that no longer scores was last judged earlier than the model was."""
        dates = [each.judged.as_of for section in self.sections for each in section.windows]
        if self.challenger:
            dates.append(self.challenger.built.as_of)
        own = None if self.is_live else max(dates, default=None)
        return own or self.state.as_of or self.record.local(self.state.at)

    @property
    def last_status(self) -> Status:
        """Of a version that is not live. Nobody watches it, so it is never a pass."""
        rules = [rule for section in self.sections for rule in section.monitor.versions[self.version].rules]
        return "breach" if any(rule.status == "breach" for rule in rules) else "unknown"

    @property
    def threshold(self) -> float | None:
        """None where there is none, or its monitors differ."""
        monitors = [each for each in self.record.monitors.values() if each.terms and not each.task.classes]
        if self.challenger:
            return self.challenger.built.threshold if monitors else None
        used = {each.part.threshold for section in self.sections for each in section.windows[-1:]} - {None}
        if self.is_live or not used:
            used = {each.terms.threshold for each in monitors if each.terms and not each.retired}
        return used.pop() if monitors and len(used) == 1 else None

    @property
    def heading(self) -> str:
        if self.is_live:
            return f"{wording.SYMBOLS[self.state.status]} {self.state.status.capitalize()}"
        if self.is_waiting:
            return "Challenger, waiting for approval"
        last = self.promotions[-1] if self.promotions else None
        return "Rolled back" if last and last.how == "rolled back" and not self.is_champion else self.role.capitalize()

    @property
    def headline(self) -> str:
        if self.is_live or self.is_champion:
            return wording.headline(self.state)
        if self.is_waiting and self.challenger:
            return self.challenger.built.gate
        ended = self.challenger.outcome if self.challenger and self.role.startswith("challenger") else ""
        text = f"It does not score. Version {self.record.champion} is the champion, and shows the model's status."
        return f"{text} {ended}" if ended else text

    @property
    def advice(self) -> str | None:
        return wording.advice(self.state) if self.is_current else None

    @property
    def findings(self) -> list[Finding]:
        """The model's open ones while it is live; else those that it had."""
        if self.is_live:
            return self.state.findings
        return [each for each in self.record.findings.values() if each.version == self.version]
