"""Step 3: judge what was measured, then write verdicts, findings and intents in one transaction."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import groupby

from govern.data.windows import SPANS, Window
from govern.ledger.book import Book
from govern.ledger.packing import pack
from govern.ledger.tables import Measured, ModelVersion, MonitorState, Revision
from govern.pipeline import champions
from govern.pipeline.desk import monitor_state
from govern.pipeline.findings import Review
from govern.pipeline.job import Job, digest
from govern.pipeline.pull import Plan
from govern.pipeline.stored import seen
from govern.policy.evidence import WindowEvidence
from govern.policy.judge import judge
from govern.policy.verdicts import Verdict, window_status


def _rejudged(
    job: Job, book: Book, series: Sequence[Measured], old: dict[int, Revision], sharing: Counter[Window]
) -> Iterator[tuple[Measured, list[Verdict]]]:
    """One version's windows that need a new revision.

    A changed window is judged again, and so are later ones, which pool it. A changed policy applies from the latest
    final window: older verdicts stand under the policy of their day.
    """
    policy_hash = job.policy.hash
    standing = max((at for at, each in enumerate(series) if each.final), default=0)
    changed = [
        at
        for at, each in enumerate(series)
        if each.id not in old or (at >= standing and old[each.id].policy_hash != policy_hash)
    ]
    if not changed:
        return
    previous = old[series[changed[0] - 1].id] if changed[0] else None
    first, verdicts = (changed[0], previous.verdicts) if previous and previous.policy_hash == policy_hash else (0, [])
    version, recent = job.version(series[0].version), deque[WindowEvidence](maxlen=SPANS[-1])
    for at in range(max(first - SPANS[-1], 0), len(series)):
        recent.append(seen(job, book, series[at], sharing[series[at].window]))
        if at >= first and not (recent[-1].evidence or series[at].quarantined or series[at].id not in old):
            verdicts = old[series[at].id].verdicts  # its evidence is past retention, so its verdicts stand
        elif at >= first:
            verdicts = judge(job.policy, version, list(recent), verdicts)
            if at in changed or (
                old[series[at].id].policy_hash == policy_hash and old[series[at].id].verdicts != verdicts
            ):
                yield series[at], verdicts


def judge_windows(job: Job, plan: Plan) -> None:
    with job.desk.ledger.read() as book:
        old = {revision.measured_id: revision for revision in book.windows(job.key)}
        planned = {due.window.start for due in plan.windows}
        # Windows that the source has since dropped stay on the record.
        kept = [
            each
            for each in (revision.measured for revision in old.values())
            if each.start not in planned
            and each.end <= job.as_of
            and each.window == Window.starting(each.start, job.monitor.window)
        ]
        wanted = sorted(
            [*kept, *book.measured(job.key, [due.fingerprint for due in plan.windows])],
            key=lambda each: (each.version, each.start),
        )
        sharing = Counter(each.window for each in wanted)
        fresh = [
            (measured, window_status(verdicts) if verdicts else "pass", pack(verdicts))
            for _, series in groupby(wanted, lambda each: each.version)
            for measured, verdicts in _rejudged(job, book, list(series), old, sharing)
        ]
    thresholds = {measured.version: job.baseline(measured.version) for measured, _, _ in fresh}
    with job.desk.ledger.write() as book:
        state = _note_settings(job, book, plan)
        replaced = (set(old) - {each.id for each in wanted}) | {measured.id for measured, _, _ in fresh}
        latest = (
            {(each.measured.start, each.measured.version): each for each in book.windows(job.key, current=None)}
            if fresh
            else {}
        )
        for revision in book.windows(job.key) if replaced else ():
            revision.current = revision.measured_id not in replaced
        for version in {plan.champion, *thresholds}:
            row = book.version(job.model, version) or book.add(
                ModelVersion(model=job.model, version=version, monitor=job.key, state="live", lineage={}, gate={})
            )
            if version in thresholds:
                row.threshold = thresholds[version].threshold
        review = Review(job, book, state, plan, champions.reconcile(job, book, plan))
        for measured, status, judged in sorted(fresh, key=lambda each: each[0].start):
            before = latest.get((measured.start, measured.version))
            status = "unknown" if measured.quarantined and status != "breach" else status
            revision = book.add(
                Revision(
                    monitor=job.key,
                    measured_id=measured.id,
                    revision=before.revision + 1 if before else 1,
                    current=True,
                    as_of=job.as_of,
                    status=status,
                    policy_hash=job.policy.hash,
                    judged=judged,
                    actions=before.actions if before else [],
                )
            )
            book.record(
                job.model,
                "window judged",
                monitor=job.name,
                window=f"{measured.start:%Y-%m-%d}",
                version=measured.version,
                revision=revision.revision,
                status=status,
                policy=revision.policy_hash,
                data=measured.fingerprint,
                verdicts=digest([verdict.to_dict() for verdict in revision.verdicts]),
            )
            if measured.quarantined and not (before and before.measured.quarantined):
                review.quarantined.append(measured)
        review.run()
        _forget(job, book, plan)


def _forget(job: Job, book: Book, plan: Plan) -> None:
    """Erase what is past `retention`, but for the windows that judging still pools."""
    if (retention := job.monitor.retention) is None:
        return
    pooled = [due.window.start for due in plan.windows if due.final][-SPANS[-1] :]
    if pooled and (erased := book.erase_evidence(job.key, min(job.as_of - retention, pooled[0]))):
        book.record(job.model, "evidence erased", monitor=job.name, windows=erased)
    log = job.project.state / "trainer.log"
    if log.exists() and time.time() - log.stat().st_mtime > retention.total_seconds():
        log.unlink()


def _note_settings(job: Job, book: Book, plan: Plan) -> MonitorState:
    state = monitor_state(book, job.project, job.name)
    if state.policy_hash != job.policy.hash:
        kind = "policy changed" if state.policy_hash else "policy adopted"
        book.record(
            job.model,
            kind,
            monitor=job.name,
            hash=job.policy.hash,
            previous=state.policy_hash,
            policy=job.policy.written(),
        )
    if state.about.get("digest") not in (None, job.settings_digest):
        book.record(job.model, "settings changed", monitor=job.name, settings=job.task_settings)
    state.about = state.about | {
        "task": job.task_settings,
        "digest": job.settings_digest,
        "written": job.project.document_digest(job.name),
    }
    state.about = state.about | {
        "policy_files": {each.path.name: each.text for each in reversed(job.policy_file.documents)}
    }
    state.policy, state.policy_hash, state.pulled = job.policy.written(), job.policy.hash, pack(plan.pulled)
    state.as_of, state.ran_at = job.as_of, job.started
    return state
