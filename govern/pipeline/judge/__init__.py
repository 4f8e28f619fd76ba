"""Step 6: judge what was measured, then write verdicts, findings and alerts in one transaction."""

import time
from datetime import datetime

from msgspec.structs import replace

from govern.clock import Clock
from govern.data.contents import Pulled
from govern.data.windows import SPANS
from govern.governance.monitors import Revision, version_order
from govern.governance.recorder import Recorder, read_record
from govern.ledger.formats import digest
from govern.ledger.formats import entries as e
from govern.pipeline.judge.blind_spots import BlindSpots
from govern.pipeline.judge.breaches import Breaches
from govern.pipeline.judge.standing import Standing, presences, standing
from govern.pipeline.judge.verdicts import Judgement, VersionJudge
from govern.pipeline.log_reader import Newest
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.policy.judge import EDITION


def judge_windows(settings: MonitorSettings, clock: Clock, services: RunServices, contents: Pulled) -> None:
    with services.ledger.read() as session:
        record = read_record(session, settings.model)
        monitor = record.monitors[settings.name]
        present = presences(record, monitor, clock.as_of)
        judgements: list[Judgement] = []
        for version in {part.version for window in monitor.series() for part in window.measured.versions}:
            live = version == record.champion or present.get(version) == "scoring"
            judgements += VersionJudge(services, session, record, monitor, version).judgements(live)
    judgements.sort(key=lambda each: (each.window.window, version_order(each.version)))
    newest = services.reader.newest(contents, clock.as_of)
    with services.recording(settings.model, clock) as recorder:
        quarantined = _add_revisions(recorder, settings.name, clock, judgements)
        standings = _stand(settings, clock, recorder, {each.version for each in judgements}, newest)
        Breaches(settings, services, recorder, clock.as_of).review(standings)
        blind_spots = BlindSpots(settings, recorder, clock.as_of)
        blind_spots.silence(newest, standings)
        blind_spots.quarantines(quarantined)
        blind_spots.lost_windows()
        blind_spots.unjudged(standings)
        _forget(settings, clock, recorder)


def _add_revisions(recorder: Recorder, name: str, clock: Clock, judgements: list[Judgement]) -> list[Revision]:
    """Returns those that are newly quarantined."""
    record, monitor = recorder.record, recorder.record.monitors[name]
    quarantined = []
    for each in judgements:
        window = monitor.windows[each.window.window]
        before = window.revisions.get(each.version)
        last = max(window.revisions.values(), key=lambda revision: revision.seq, default=None)
        number = before.judged.revision + 1 if before else 1
        judged = e.WindowJudged(
            measurement=window.measurement,
            version=each.version,
            revision=number,
            status=each.status,
            policy=each.policy,
            edition=EDITION,
            verdicts=recorder.session.put(record.model, each.verdicts),
            as_of=clock.as_of,
            run_key=digest(
                record.first_hash, name, window.measured.source.fingerprint, each.version, number, each.policy
            ),
        )
        revision = monitor.revisions[recorder.add(judged, name).seq]
        if revision.quarantined and not (last and last.quarantined):
            quarantined.append(revision)
    return quarantined


def _stand(
    settings: MonitorSettings, clock: Clock, recorder: Recorder, judged: set[str], newest: Newest | None
) -> list[Standing]:
    """Record where each version stands, if that has changed. Returns the standings of those that are live."""
    record, monitor = recorder.record, recorder.record.monitors[settings.name]
    assert monitor.terms and record.champion
    present = presences(record, monitor, clock.as_of)
    live = []
    for version in sorted({record.champion, *judged, *present, *monitor.versions}, key=version_order):
        presence, before = present.get(version, "absent"), monitor.versions.get(version)
        is_live = version == record.champion or presence == "scoring"
        if before and not is_live and version not in judged:
            entry = replace(before, presence=presence)
        else:
            now = standing(settings, clock, recorder.session, record, version, presence, newest)
            entry = now.entry(monitor.terms.policy_hash)
            if is_live:
                live.append(now)
        if entry != before:
            recorder.add(entry, settings.name)
    return live


def _forget(settings: MonitorSettings, clock: Clock, recorder: Recorder) -> None:
    """Erase the histograms that are past `retention`, but for the windows that judging always pools."""
    retention, record = settings.monitor.retention, recorder.record
    if retention is None:
        return
    monitor = record.monitors[settings.name]
    pooled = [each.window.start for each in monitor.series() if each.measured.final][-SPANS[-1] :]
    cutoff = min(clock.as_of - retention, *pooled[:1]) if pooled else datetime.min
    old, needed = set(), set()
    for each in record.monitors.values():
        for measured in each.measurements.values():
            digests = {part.evidence for part in measured.versions if part.evidence}
            if each is monitor and measured.end <= cutoff:
                old |= digests
            else:
                needed |= digests - each.erased
    if erased := sorted(old - monitor.erased):
        # Another window may have the very same histograms, and its own retention.
        recorder.add(e.EvidenceErased(erased), settings.name)
        recorder.session.erase(record.model, set(erased) - needed)
    log = settings.project.state / "trainer.log"
    if log.exists() and time.time() - log.stat().st_mtime > retention.total_seconds():
        log.unlink()
