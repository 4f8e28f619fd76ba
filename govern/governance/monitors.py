"""What the ledger holds of one monitor: its terms, its windows, and where each version stands under it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache

import msgspec

from govern.config.task import Period, Task
from govern.data.windows import Window
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry
from govern.policy.schema import Policy


def version_order(version: str) -> tuple[int, str]:
    return len(version), version


@lru_cache(maxsize=1024)
def _parsed_policy(written: bytes) -> Policy:
    return Policy.model_validate(msgspec.json.decode(written))


def policy_of(terms: e.Terms) -> Policy:
    return _parsed_policy(msgspec.json.encode(terms.policy))


@dataclass(frozen=True, slots=True)
class Revision:
    """The verdicts on one version's rows in one window. New data or a new policy adds one, and the old one stays."""

    seq: int
    window: Window
    judged: e.WindowJudged
    measured: e.WindowMeasured
    part: e.VersionMeasured

    @property
    def version(self) -> str:
        return self.judged.version

    @property
    def status(self) -> e.StoredStatus:
        return self.judged.status

    @property
    def final(self) -> bool:
        return self.measured.final

    @property
    def quarantined(self) -> bool:
        return bool(self.measured.failed_checks)

    @property
    def empty(self) -> bool:
        return not self.part.rows


@dataclass(frozen=True, slots=True)
class WindowRecord:
    window: Window
    measurement: int
    """The number of the entry `measured`."""
    measured: e.WindowMeasured
    seen: e.SourceMark
    """What the source last held."""
    agreed: tuple[e.SourceMark, ...]
    """What it held when measured, and the same rows under each later edit of the settings or edition of govern."""
    terms: e.Terms | None
    """Those of its day."""
    most_rows: int
    most_labelled: int
    kept: e.KeptBecause | None = None
    restate: bool = False
    """A person has decided that the next run measures it afresh."""
    restated: bool = False
    revisions: dict[str, Revision] = field(default_factory=dict)
    """The latest of each version that has ever had one."""

    @property
    def current(self) -> list[Revision]:
        versions = sorted((part.version for part in self.measured.versions), key=version_order)
        return [self.revisions[version] for version in versions if version in self.revisions]

    @property
    def valid(self) -> bool:
        return not self.measured.failed_checks

    @property
    def stands(self) -> bool:
        """Only late data or a decision can change it."""
        return self.valid and self.measured.final

    @property
    def showed_harm(self) -> bool:
        return any(each.status in ("watch", "breach") for each in self.current)

    @property
    def lost(self) -> bool:
        """Its rows left the source before its outcomes were final."""
        return self.kept == "vanished" and self.valid and not self.measured.final


@dataclass
class MonitorRecord:
    name: str
    declared: e.MonitorDeclared
    terms: e.Terms | None = None
    policies: dict[str, Entry] = field(default_factory=dict)
    """By hash, the entry that first adopted each."""
    reference: int = 0
    """Counts the changes of its reference."""
    windows: dict[Window, WindowRecord] = field(default_factory=dict)
    revisions: dict[int, Revision] = field(default_factory=dict)
    """Every one, by its entry's number."""
    versions: dict[str, e.VersionJudged] = field(default_factory=dict)
    latest_final: datetime = datetime.min
    """The start of the latest final window that has been judged. Edits reach no older one."""
    last_run: e.RunFinished | None = None
    as_of: datetime | None = None
    """The latest date that it was judged as of."""
    erased: set[str] = field(default_factory=set)
    retired: Entry | None = None
    measurements: dict[int, e.WindowMeasured] = field(default_factory=dict)

    @property
    def policy(self) -> Policy | None:
        return policy_of(self.terms) if self.terms else None

    def policy_named(self, policy_hash: str) -> Policy:
        adopted = self.policies[policy_hash].payload
        assert isinstance(adopted, e.TermsAdopted)
        return policy_of(adopted.terms)

    @property
    def task(self) -> Task:
        assert self.terms
        return Task.model_validate(self.terms.task)

    @property
    def period(self) -> Period:
        period: Period = self.terms.task["window"] if self.terms else "month"
        return period

    @property
    def logs_versions(self) -> bool:
        return bool(self.terms and self.terms.task["columns"].get("version"))

    @property
    def approvers(self) -> list[str]:
        return self.terms.policy["approvers"] if self.terms else self.declared.approvers

    @property
    def automatic(self) -> bool:
        return self.terms.policy["promotion"] == "automatic" if self.terms else self.declared.automatic

    def series(self) -> list[WindowRecord]:
        """Its windows of the present length, oldest first."""
        period = self.period
        own = [each for window, each in self.windows.items() if window == Window.starting(window.start, period)]
        return sorted(own, key=lambda each: each.window.start)

    def current(self, version: str | None = None) -> list[Revision]:
        """Oldest first."""
        return [each for window in self.series() for each in window.current if version in (None, each.version)]

    def apply(self, entry: Entry) -> None:
        match entry.payload:
            case e.MonitorDeclared() as declared:
                self.declared = declared
            case e.TermsAdopted(terms=terms, changes=changes):
                self.terms = terms
                self.policies.setdefault(terms.policy_hash, entry)
                self.reference += any(change.scope == "reference" for change in changes)
            case e.WindowMeasured() as measured:
                self._measure(entry.seq, measured)
            case e.WindowKept() as kept:
                self._keep(kept)
            case e.WindowJudged() as judged:
                self._judge(entry.seq, judged)
            case e.VersionJudged() as standing:
                self.versions[standing.version] = standing
            case e.RunFinished() as run:
                self.last_run, self.as_of = run, run.as_of
            case e.EvidenceErased(blobs=blobs):
                self.erased.update(blobs)
            case e.Restated(start=start, end=end):
                for window, record in self.windows.items():
                    if window.start < end and window.end > start:
                        self.windows[window] = replace(record, restate=True)
            case e.Retired():
                self.retired = entry
            case e.Reinstated():
                self.retired = self.last_run = None

    def _measure(self, seq: int, measured: e.WindowMeasured) -> None:
        window, source = Window(measured.start, measured.end), measured.source
        before = self.windows.get(window)
        rows, labelled = source.rows, source.labelled
        # Rows can leave a few a day, so each loss is set against the most that there ever were.
        settles = measured.final and not measured.failed_checks
        if before and not before.restate and not settles and before.valid == (not measured.failed_checks):
            rows = max(rows, before.most_rows)
            if before.measured.source.settings == source.settings:
                labelled = max(labelled, before.most_labelled)
        stood = before and before.stands and not before.restate and window.start < self.latest_final
        self.measurements[seq] = measured
        self.windows[window] = WindowRecord(
            window,
            seq,
            measured,
            source,
            (source,),
            before.terms if before and stood else self.terms,
            rows,
            labelled,
            restated=bool(before and before.restate),
            revisions=before.revisions if before else {},
        )

    def _keep(self, kept: e.WindowKept) -> None:
        record = self.windows.get(Window(kept.start, kept.end))
        if record:
            is_new = kept.because == "edited" or (kept.because is None and kept.source not in record.agreed)
            agreed = (*record.agreed, kept.source) if is_new else record.agreed
            self.windows[record.window] = replace(
                record, seen=kept.source, agreed=agreed, kept=kept.because, restate=False
            )

    def _judge(self, seq: int, judged: e.WindowJudged) -> None:
        measured = self.measurements[judged.measurement]
        window = Window(measured.start, measured.end)
        [part] = [each for each in measured.versions if each.version == judged.version]
        self.revisions[seq] = self.windows[window].revisions[judged.version] = Revision(
            seq, window, judged, measured, part
        )
        self.as_of = judged.as_of
        if measured.final:
            self.latest_final = max(self.latest_final, window.start)
