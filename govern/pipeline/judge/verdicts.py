"""Which of one version's windows need new verdicts, and those verdicts.

A window that was measured again is judged again, and so are later ones, which pool it. A changed policy applies from
the latest final window: an older one stays under the policy of its day, unless it is restated.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from govern.data.windows import SPANS
from govern.governance.edits import measured_differently
from govern.governance.monitors import MonitorRecord, Revision, WindowRecord
from govern.governance.record import ModelRecord
from govern.ledger.formats import blobs
from govern.ledger.formats.entries import VersionMeasured
from govern.ledger.session import LedgerSession
from govern.pipeline.judge.evidence import window_evidence
from govern.pipeline.services import RunServices
from govern.policy.evidence import History, Version, WindowEvidence
from govern.policy.judge import EDITION, judge_latest
from govern.policy.verdicts import Status, Verdict, window_status

REPLAYED = 2 * SPANS[-1]
"""A new rule is run over this many earlier windows, to learn what harm and streaks it would carry."""


@dataclass(frozen=True)
class Judgement:
    window: WindowRecord
    version: str
    policy: str
    status: Status
    verdicts: bytes


class VersionJudge:
    def __init__(
        self, services: RunServices, session: LedgerSession, record: ModelRecord, monitor: MonitorRecord, version: str
    ) -> None:
        self.services, self.session, self.record, self.monitor = services, session, record, monitor
        self.version = version
        self.series: list[tuple[WindowRecord, VersionMeasured]] = [
            (window, part)
            for window in monitor.series()
            for part in window.measured.versions
            if part.version == version
        ]
        self._recent = lru_cache(maxsize=2 * REPLAYED)(self._load)
        self._old = cache(self._load)

    def _load(self, at: int, policy: str) -> WindowEvidence:
        window, part = self.series[at]
        return window_evidence(
            self.session, self.record.model, window.measured, part, self.monitor.policy_named(policy)
        )

    def _revision(self, at: int) -> Revision | None:
        return self.series[at][0].revisions.get(self.version)

    def _stored(self, revision: Revision) -> list[Verdict]:
        return self.session.get(self.record.model, blobs.VERDICTS, revision.judged.verdicts)

    def _judge(self, at: int, policy: str, before: list[Verdict]) -> list[Verdict]:
        measured = self.series[at][0].measured
        baseline = self.services.baseline(self.record, self.version, measured.threshold)
        reference = baseline.profile.evidence if baseline.profile else None
        first = max(at + 1 - SPANS[-1], 0)
        history = History(
            Version(self.services.reader.settings.monitor, baseline.threshold, reference),
            [self._recent(each, policy) for each in range(first, at + 1)],
            lambda: [self._old(each, policy) for each in range(first)],
        )
        return judge_latest(self.monitor.policy_named(policy), history, before)

    def _carried(self, at: int, policy: str, earlier_policy: str, earlier: list[Verdict]) -> list[Verdict]:
        """What the window starts from: the previous one's verdicts, as `policy` would have given them."""
        if policy == earlier_policy:
            return earlier
        new, old = self.monitor.policy_named(policy), self.monitor.policy_named(earlier_policy)
        same = {rule.name for rule in new.rules if rule.judges_like(old.rule(rule.name))}
        replayed: list[Verdict] = []
        if len(same) < len(new.rules):
            for each in range(max(at - REPLAYED, 0), at):
                replayed = self._judge(each, policy, replayed)
        return [each for each in earlier if each.rule in same] + [each for each in replayed if each.rule not in same]

    def _as_of_its_day(self, window: WindowRecord, revision: Revision, verdicts: list[Verdict]) -> list[Verdict]:
        """Where an edit has since changed what a rule measures, its verdicts stand, or the edit would restate them."""
        then, now = window.terms, self.monitor.terms
        if then is now or not then or not now:
            return verdicts
        stored, merged = self._stored(revision), []
        for rule in self.monitor.policy_named(revision.judged.policy).rules:
            source = stored if measured_differently(then, now, rule) else verdicts
            merged += [each for each in source if each.rule == rule.name]
        return merged

    def judgements(self, live: bool) -> Iterator[Judgement]:
        """A version that no longer scores is left under the policy that it had."""
        assert self.monitor.terms
        current = self.monitor.terms.policy_hash
        revisions = [self._revision(at) for at in range(len(self.series))]
        latest_final = max((at for at, each in enumerate(revisions) if each and each.final), default=0)
        policies, changed, rejudged = [], set(), set()
        for at, ((window, _), revision) in enumerate(zip(self.series, revisions, strict=True)):
            if revision is None:
                policies.append(current)
                changed.add(at)
                continue
            measured_anew = revision.judged.measurement != window.measurement
            follows_edits = (live and at >= latest_final) or (measured_anew and window.restated)
            policies.append(current if follows_edits else revision.judged.policy)
            if measured_anew or policies[at] != revision.judged.policy:
                changed.add(at)
            elif follows_edits and revision.judged.edition != EDITION:
                rejudged.add(at)
        if not changed and not rejudged:
            return
        first = min(changed | rejudged)
        previous = revisions[first - 1] if first else None
        verdicts = self._stored(previous) if previous else []
        for at in range(first, len(self.series)):
            window, part = self.series[at]
            revision = revisions[at]
            erased = window.valid and (part.evidence is None or part.evidence in self.monitor.erased)
            if revision and at not in changed and erased:
                verdicts = self._stored(revision)
                continue
            before = self._carried(at, policies[at], policies[at - 1], verdicts) if at else []
            if window.restated:  # it owes nothing to groups that it does not have
                before = [each for each in before if each.subgroup in self._recent(at, policies[at]).evidence]
            verdicts = self._judge(at, policies[at], before)
            if revision and revision.judged.policy == policies[at] and window.window.start < self.monitor.latest_final:
                verdicts = self._as_of_its_day(window, revision, verdicts)
            if at in changed or (revision and verdicts != self._stored(revision)):
                status = window_status(verdicts) if verdicts else "pass"
                if not window.valid and status != "breach":
                    status = "unknown"
                yield Judgement(window, self.version, policies[at], status, blobs.VERDICTS.encode(verdicts))
