"""Findings and alerts about what cannot be seen: a pause, lost rows, bad data, and rules that cannot be judged."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from govern.alerts.message import Alert
from govern.data.checks import Check, failure_text
from govern.data.windows import Window, windows_from
from govern.governance.alerting import FindingAlerts, tell_monitor
from govern.governance.monitors import Revision
from govern.governance.recorder import Recorder
from govern.ledger.formats import blobs
from govern.ledger.formats import entries as e
from govern.pipeline.judge.standing import Standing, in_silence
from govern.pipeline.log_reader import Newest
from govern.pipeline.settings import MonitorSettings
from govern.policy.rule_state import LASTING

SILENCE = "Predictions have stopped"
LOST = "Windows can never become final"
DAY, WEEKEND, WEEK = timedelta(days=1), timedelta(days=4), timedelta(days=7)
RECURS = {"day": (-WEEK, WEEK), "hour": (-WEEK, -DAY, DAY, WEEK)}
MOST_NAMED = 10


class BlindSpots:
    def __init__(self, settings: MonitorSettings, recorder: Recorder, as_of: datetime) -> None:
        self.settings, self.recorder, self.as_of = settings, recorder, as_of
        self.record = recorder.record
        self.monitor = self.record.monitors[settings.name]
        self.alerts = FindingAlerts(recorder, settings.name, as_of)

    def _raise(
        self,
        kind: e.FindingKind,
        account: e.Account,
        doing: str,
        version: str | None = None,
        since: datetime | None = None,
        quiet: timedelta = timedelta(0),
    ) -> None:
        name = self.monitor.name
        finding = self.recorder.open_finding(name, kind, account, self.as_of, version, since=since)
        if finding.touch:  # it has outlived the edit
            self.recorder.add(e.FindingTouched(finding.id, None, False), name)
        self.alerts.keep_told(finding, doing, quiet=quiet)

    def _close(self, kind: e.FindingKind, text: str, version: str | None = None) -> None:
        for finding in self.record.open_findings(self.monitor.name, kind):
            if finding.version == version:
                self.alerts.close(finding, text)

    def silence(self, newest: Newest | None, live: Sequence[Standing]) -> None:
        """Two whole windows without a prediction, outside any declared pause. The last verdicts stay the freshest
        there could be until the outcomes of those windows would have been final; after that the model is unknown."""
        monitor = self.settings.monitor
        since = newest.window.end if newest else self.as_of
        missed = [
            each for each in windows_from(since, monitor.window, self.as_of) if not monitor.paused(each.start, each.end)
        ]
        length = timedelta(0)
        began = None
        for count, window in enumerate(missed, 1):
            length += window.end - window.start
            if count > 1 and length >= WEEKEND:
                began = window.end
                break
        if not newest or not began:
            for finding in self.record.open_findings(self.monitor.name, "silence"):
                if finding.touch or since > finding.since:
                    self.alerts.close(finding, "Predictions are arriving again.")
            return
        stale = [rule.name for rule in self.settings.policy.rules if rule.metric == "staleness"]
        if any(each.rule in stale and each.status == "breach" for standing in live for each in standing.rules):
            for finding in self.record.open_findings(self.monitor.name, "silence"):
                self.recorder.end_finding(finding, "superseded", "The pause now breaches a rule.", self.as_of)
            return
        status: e.StoredStatus = "unknown" if began + monitor.outcomes_final_after <= self.as_of else "watch"
        account = e.Account(SILENCE, f"The last prediction is from {newest.time:%Y-%m-%d}.", status)
        doing = "Check the scoring job and its log. If the pause is expected, declare it under `pauses`."
        self._raise("silence", account, doing, since=since, quiet=self.as_of - missed[0].start)

    def lost_windows(self) -> None:
        """Until a later window becomes final, the verdicts on outcomes grow ever older."""
        lost = []
        for window in self.monitor.series():
            if window.lost:
                lost.append(window.window)
            elif window.measured.final and window.valid:
                lost = []
        if not lost or not any(rule.needs_outcomes for rule in self.settings.policy.rules):
            self._close("lost", "Windows become final again.")
            return
        which = lost[0].name if len(lost) == 1 else f"{len(lost)} windows, {lost[0].name} to {lost[-1].name},"
        text = f"Rows or outcomes of {which} left the source before the outcomes were final, and cannot be judged."
        doing = (
            "Keep the log for longer than a window and `outcomes_final_after` together, and restore what was lost. "
            "If the rows were removed on purpose, use `govern restate`."
        )
        self._raise("lost", e.Account(LOST, text, "unknown"), doing, since=lost[0].start)

    def unjudged(self, live: Sequence[Standing]) -> None:
        """One finding for each version, however many of its rules are blind."""
        versions = {standing.version for standing in live}
        for finding in self.record.open_findings(self.monitor.name, "unjudged"):
            if finding.version not in versions:
                self.recorder.end_finding(finding, "superseded", "Its version no longer scores.", self.as_of)
        for standing in live:
            blind = [each for each in standing.rules if each.unjudged >= LASTING]
            if not any(each.unjudged for each in standing.rules):
                self._close("unjudged", "Every rule can be judged again.", standing.version)
            if not blind:
                continue
            reasons = "; ".join(list(dict.fromkeys(str(each.why_unjudged) for each in blind))[:3])
            names = f" under {', '.join(repr(each.rule) for each in blind)}" if len(blind) > 1 else ""
            count = min(each.unjudged for each in blind)
            text = f"The last {count} {self.monitor.period}s could not be judged{names}: {reasons}."
            account = e.Account(blind[0].rule if len(blind) == 1 else f"{len(blind)} rules", text, "unknown")
            self._raise("unjudged", account, "Until the data allows it, harm would go unseen.", standing.version)

    def _is_unexpected_gap(self, window: Window) -> bool:
        if self.settings.monitor.paused(window.start, window.end) or in_silence(self.record, self.monitor, window):
            return False
        # A daily log that is empty every Sunday is not news, nor is an hourly one that is empty every night.
        steps = RECURS.get(self.monitor.period, ())
        alike = [self.monitor.windows.get(Window(window.start + step, window.end + step)) for step in steps]
        return not any(each and not each.measured.source.rows for each in alike)

    def quarantines(self, revisions: Sequence[Revision]) -> None:
        """`revisions` are those that this run has quarantined. A fault that goes on from an earlier run is not news."""
        new = {each.window: each for each in revisions}
        news, told_fault = [], None
        for each in self.monitor.series():
            fault = each.measured.failed_checks
            if each.window not in new:
                told_fault = fault
            elif fault != told_fault:
                told_fault = None
                if not new[each.window].empty or self._is_unexpected_gap(each.window):
                    news.append(new[each.window])
        if not news:
            return
        named = news[-MOST_NAMED:]
        lines = []
        for revision in named:
            summary = self.recorder.session.get(self.record.model, blobs.SUMMARY, revision.part.summary)
            checks = msgspec.convert(summary.checks, list[Check], from_attributes=True)
            lines.append(f"{revision.window.name}: {failure_text(checks)}.")
        if len(news) > len(named):
            lines.append(f"So were {len(news) - len(named)} earlier windows.")
        alert = Alert(
            "quarantine",
            self.record.model,
            named[-1].version,
            f"bad data in {named[0].window.name}" if len(news) == 1 else f"bad data in {len(news)} windows",
            " ".join(lines),
            "These rows are not judged and never trained on. Correct them at the source, "
            "and the next run reads them again.",
            owner=self.settings.monitor.owner,
        )
        tell_monitor(self.recorder, self.monitor.name, alert)
