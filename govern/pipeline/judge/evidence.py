"""Measured and judged windows, read back from the ledger."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from govern.data.windows import Window
from govern.governance.monitors import Revision
from govern.ledger.formats import blobs
from govern.ledger.formats.entries import VersionMeasured, WindowMeasured
from govern.ledger.session import LedgerSession
from govern.policy.evidence import WindowEvidence
from govern.policy.schema import Policy
from govern.policy.verdicts import Verdict


def distrust(part: VersionMeasured, policy: Policy) -> str | None:
    """Why a final window's outcomes can be neither judged nor trained on."""
    if part.outcomes < policy.min_coverage * part.eligible or not part.outcomes:
        return f"only {part.outcomes:,} of {part.eligible:,} predictions have an outcome"
    return part.bias


def metrics_of(policy: Policy) -> Collection[str]:
    return {name for rule in policy.rules for name in (rule.metric, f"estimated_{rule.metric}")}


def window_evidence(
    session: LedgerSession, model: str, measured: WindowMeasured, part: VersionMeasured, policy: Policy
) -> WindowEvidence:
    figures = session.get(model, blobs.figures_of(metrics_of(policy)), part.figures)
    return WindowEvidence(
        Window(measured.start, measured.end),
        session.find(model, blobs.EVIDENCE, part.evidence) or {},
        {(each.metric, each.subgroup, each.feature): each for each in figures},
        measured.final,
        bool(measured.failed_checks),
        distrust(part, policy),
        len(measured.versions),
        measured.source.reading,
        measured.reference,
    )


@dataclass(frozen=True, eq=False)
class JudgedWindow:
    """A revision whose verdicts are fetched when first needed."""

    session: LedgerSession
    model: str
    revision: Revision

    @property
    def window(self) -> Window:
        return self.revision.window

    @property
    def final(self) -> bool:
        return self.revision.final

    @property
    def empty(self) -> bool:
        return self.revision.empty

    @property
    def seq(self) -> int:
        return self.revision.seq

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return self.session.get(self.model, blobs.VERDICTS, self.revision.judged.verdicts)
