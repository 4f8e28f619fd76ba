"""A measured window, read back from the ledger as evidence."""

from govern.ledger.book import Book
from govern.ledger.packing import unpack
from govern.ledger.tables import Measured
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.registry import Measurement
from govern.pipeline.job import Job
from govern.policy.evidence import WindowEvidence
from govern.policy.schema import Policy


def distrust(measured: Measured, policy: Policy) -> str | None:
    """Why a final window's outcomes can be neither judged nor trained on."""
    if measured.outcomes < policy.min_coverage * measured.eligible or not measured.outcomes:
        return f"only {measured.outcomes:,} of {measured.eligible:,} predictions have an outcome"
    return measured.bias


def seen(job: Job, book: Book, measured: Measured, versions: int = 1) -> WindowEvidence:
    figures, evidence = book.blobs(measured)
    wanted = {name for rule in job.policy.rules for name in (rule.metric, f"estimated_{rule.metric}")}
    return WindowEvidence(
        measured.window,
        unpack(evidence, Evidence) if evidence else {},
        {
            (each.metric, each.subgroup, each.feature): each
            for each in unpack(figures, list[Measurement])
            if each.metric in wanted
        },
        measured.final,
        measured.quarantined,
        distrust(measured, job.policy),
        versions,
    )
