"""Step 3: find the closed windows that are new or changed, and say when a changed one must stand as it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from govern.clock import Clock
from govern.data.contents import Pulled, span
from govern.data.rows import UNLABELLED, Rows
from govern.data.windows import Window, to_local
from govern.governance.monitors import MonitorRecord, WindowRecord
from govern.governance.record import Promotion
from govern.ledger.formats import digest
from govern.ledger.formats.entries import KeptBecause, SourceMark, WindowKept
from govern.metrics.measure import EDITION
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings

if TYPE_CHECKING:
    from govern.data.sifting import Sifted

Timeline = list[tuple[datetime, str]]
"""From when each version was champion, in the monitor's time."""
ABSENT = SourceMark("absent", "", EDITION, "", [], 0, 0, 0)
SKETCHED, MISSED = 64, 1 / 32
"""How many rows a mark samples, and the share of them that a nearly whole window may lack by chance."""
NEARLY_WHOLE, MOSTLY_WHOLE, RECOGNISABLE = 0.99, 0.9, 1 / 3
"""The share of its rows that a window must still have to be measured again: when it is final and late outcomes have
come, when it is not final, and when it is quarantined, where the remedy may be to delete many."""


@dataclass(frozen=True)
class Due:
    """A closed window to read."""

    window: Window
    final: bool
    champions: Timeline
    threshold: float | None
    fingerprint: str
    settings: str
    before: WindowRecord | None
    settled: bool
    """It is older than the latest final window, so edits do not reach it."""
    same_task: bool
    """It was measured under the settings that apply now."""

    def mark(self, sifted: "Sifted", reading: str) -> SourceMark:
        """Bad rows and copies can come and go without changing what was judged, so the mark leaves them out."""
        rows = sifted.logged
        hashes = row_hashes(rows)
        answered = hashes[rows.label != UNLABELLED]
        corrected = int(rows.roles["corrected"].to_numpy().sum()) if "corrected" in rows.roles.column_names else 0
        return SourceMark(
            fingerprint=self.fingerprint,
            settings=self.settings,
            edition=EDITION,
            reading=reading,
            sketch=[int(hashes.sum() % np.uint64(2**52)), *_lowest(hashes)],
            rows=len(rows),
            labelled=len(answered),
            corrected=corrected,
            answered=_lowest(answered),
        )


def row_hashes(rows: Rows) -> np.ndarray:
    """Of each row's time and scores, by the mixer of SplitMix64. They fit the integers that JSON keeps exactly."""
    mixed = rows.time.astype("datetime64[us]").view(np.uint64)
    for score in rows.scores.T:
        mixed = mixed ^ score.astype(np.float64).view(np.uint64)
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed >> np.uint64(12))


def _lowest(hashes: np.ndarray) -> tuple[int, ...]:
    lowest = np.partition(hashes, SKETCHED)[:SKETCHED] if len(hashes) > SKETCHED else hashes
    return tuple(sorted(lowest.tolist()))


def timeline(promotions: Sequence[Promotion], zone: str) -> Timeline:
    """Rows older than the first run belong to the champion of that run."""
    later = [(to_local(promotion.at, zone), promotion.version) for promotion in promotions[1:]]
    return [(datetime.min, promotions[0].version), *later]


def during(champions: Timeline, window: Window) -> Timeline:
    before = [version for since, version in champions if since <= window.start]
    within = [(since, version) for since, version in champions if window.start < since < window.end]
    return [(window.start, before[-1]), *within]


def _windows(settings: MonitorSettings, monitor: MonitorRecord, contents: Pulled, as_of: datetime) -> list[Window]:
    """The closed ones that the source has, and the empty ones among them since the record began."""
    series = monitor.series()
    began = series[0].window.start if series else datetime.min
    spanned = span([start for start in contents.contents if start < as_of], settings.monitor, settings.name)
    return [each for each in spanned if each.end <= as_of and (each.start in contents.contents or each.start >= began)]


def plan_windows(settings: MonitorSettings, clock: Clock, services: RunServices, contents: Pulled) -> list[Due]:
    """Windows that have left the source, or come back to it as they were, need no reading and are recorded here."""
    services.remember_source(contents)  # on a first run there was no ledger to remember it in until now
    record = services.record(settings.model)
    monitor = record.monitors[settings.name]
    assert monitor.terms
    champions = timeline(record.promotions, settings.monitor.timezone)
    measuring_digest = cache(settings.measuring_digest)
    series = monitor.series()
    gone = {each.window: each for each in series if each.measured.source.rows and each.window.end <= clock.as_of}
    # Silence is no negative while a file of events cannot be read.
    awaits_events = settings.monitor.positives_only and any(each.of_outcomes for each in contents.unfinished)
    due, kept = [], []
    for window in _windows(settings, monitor, contents, clock.as_of):
        held, before = contents.contents.get(window.start), monitor.windows.get(window)
        if not held and window in gone:
            continue
        gone.pop(window, None)
        # What was flagged then was flagged at the threshold of that day.
        keeps_threshold = before and before.valid and before.measured.threshold is not None and not before.restate
        threshold = before.measured.threshold if before and keeps_threshold else monitor.terms.threshold
        final, reigning = settings.is_final(window, clock.as_of), during(champions, window)
        if awaits_events and not (before and before.measured.final):
            final = False
        measuring = measuring_digest(threshold)
        known = held and held.as_of(clock.known_by)
        fingerprint = digest(measuring, contents.reference, window.start, final, reigning, known)
        if before and not before.restate:
            agreed = [each for each in before.agreed if (each.fingerprint, each.edition) == (fingerprint, EDITION)]
            if (before.seen.fingerprint, before.seen.edition) == (fingerprint, EDITION):
                continue
            if agreed:
                kept.append(WindowKept(window.start, window.end, agreed[0], None))
                continue
        settled = window.start < monitor.latest_final
        read_as = digest(measuring, contents.reference)
        same_task = bool(before and before.terms and before.terms.task == monitor.terms.task)
        due.append(Due(window, final, reigning, threshold, fingerprint, read_as, before, settled, same_task))
    for window, before in gone.items():
        if before.seen.fingerprint != ABSENT.fingerprint or before.restate:
            kept.append(WindowKept(window.start, window.end, ABSENT, "vanished"))
    if kept:
        with services.recording(settings.model, clock) as recorder:
            for each in kept:
                recorder.add(each, settings.name)
    return due


def _other_rows(then: SourceMark, now: SourceMark, rows: Rows) -> bool:
    """Whether the rows that were judged have been replaced, and not merely added to."""
    if (then.reading, then.edition) != (now.reading, now.edition):
        return False
    if now.rows != then.rows:
        sampled = np.array(then.sketch[1:], np.uint64)
        return bool((~np.isin(sampled, row_hashes(rows))).sum() > MISSED * len(sampled))
    return then.sketch[:1] not in ([], now.sketch[:1])


def _lost_outcomes(then: SourceMark, rows: Rows) -> float:
    """Of the sampled rows that had an outcome, the share that are still there without one."""
    unlabelled = rows.label == UNLABELLED
    if not then.answered or not unlabelled.any():
        return 0.0
    hashes, sampled = row_hashes(rows), np.array(then.answered, np.uint64)
    low = hashes <= sampled.max()
    return float((np.isin(sampled, hashes[low]) & ~np.isin(sampled, hashes[low & ~unlabelled])).mean())


def why_kept(due: Due, now: SourceMark, rows: Rows) -> KeptBecause | None:
    """Why the window stands as it was measured, though its source or its settings have changed."""
    before = due.before
    if before is None or before.restate or not before.measured.source.rows:
        return None
    then = before.agreed[-1]
    # Another edition reads the same settings and rows into other digests.
    edited = now.settings != then.settings if now.edition == then.edition else not due.same_task
    if not before.valid:
        return "vanished" if now.rows < RECOGNISABLE * before.most_rows else None
    if not before.measured.final:
        fewer = now.labelled < MOSTLY_WHOLE * before.most_labelled
        lost_outcomes = not edited and (fewer or _lost_outcomes(then, rows) > 1 - MOSTLY_WHOLE)
        return "vanished" if now.rows < MOSTLY_WHOLE * before.most_rows or lost_outcomes else None
    late_outcomes = now.labelled > then.labelled
    if now.rows < (NEARLY_WHOLE if late_outcomes or edited else 1) * then.rows:
        return "vanished"
    if now.labelled < (NEARLY_WHOLE if edited else 1) * then.labelled or _lost_outcomes(then, rows) > MISSED:
        return "vanished"
    if before.showed_harm and ((edited and before.kept == "rewritten") or _other_rows(then, now, rows)):
        return "rewritten"
    grew = late_outcomes or now.rows > then.rows
    return "edited" if not due.final or (edited and due.settled and not grew) else None
