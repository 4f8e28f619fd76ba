"""Large values: a line that names the kind and its format, then compressed MessagePack."""

import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from govern.errors import DamagedLedger
from govern.ledger.formats import Stored
from govern.ledger.formats.entries import StoredDiagnosis, StoredStatus
from govern.metrics.evidence.binning import Binning
from govern.metrics.evidence.group_stats import Evidence, GroupStats
from govern.metrics.evidence.profile import Profile
from govern.metrics.evidence.sample import Sample
from govern.metrics.registry import Measurement
from govern.metrics.stats.posterior import Calibration
from govern.policy.verdicts import Verdict

Value = TypeVar("Value")
Group = tuple[tuple[str, str], ...]


class StoredFigure(Stored, frozen=True):
    metric: str
    subgroup: Group
    feature: str | None
    window: str | None
    value: float | None
    low: float | None
    high: float | None
    n: int
    reason: str | None
    note: str | None


class StoredVerdict(Stored, frozen=True):
    rule: str
    subgroup: Group
    feature: str | None
    status: StoredStatus
    value: float | None
    low: float | None
    high: float | None
    n: int
    windows: int
    since: datetime | None
    reason: str | None
    versus: Group | None
    estimated: bool
    population: str | None
    rows: int
    streak: int
    harm: float | None
    fresh_from: datetime | None
    tentative: bool = False
    """Ledger format 0001 has none."""


class StoredSample(Stored, frozen=True):
    score: np.ndarray
    label: np.ndarray
    flagged: np.ndarray
    positive: int
    mass: np.ndarray | None
    extra: dict[str, np.ndarray]
    design_effect: float = msgspec.field(name="spread")


class StoredGroup(Stored, frozen=True):
    samples: tuple[StoredSample, ...]
    bins: dict[str, np.ndarray]
    repeats: np.ndarray | None


class StoredBinning(Stored, frozen=True):
    edges: np.ndarray | None
    categories: tuple[str, ...]
    rare: np.ndarray | None
    marks: np.ndarray | None = None
    """Ledger format 0001 has none."""


class StoredCalibration(Stored, frozen=True):
    x: np.ndarray
    y: np.ndarray
    probabilities: bool


class StoredProfile(Stored, frozen=True):
    evidence: dict[Group, StoredGroup]
    binnings: dict[str, StoredBinning]
    effects: dict[str, np.ndarray]
    values: dict[str, tuple[np.ndarray, list[str]]]
    calibrations: tuple[StoredCalibration, ...]
    prior: np.ndarray
    class_sizes: np.ndarray
    class_bins: dict[str, np.ndarray]
    losses: dict[tuple[str, ...], np.ndarray]


class StoredCheck(Stored, frozen=True):
    name: str
    passed: bool
    detail: str
    blocking: bool


class WindowSummary(Stored, frozen=True):
    checks: list[StoredCheck]
    headline: dict[str, tuple[float | None, float | None, float | None]]
    """Value, low and high of the overall figures that are charted over time."""


class StoredComparison(Stored, frozen=True):
    metric: str
    subgroup: Group
    rows: int
    champion: float
    challenger: float
    low: float | None
    high: float | None
    verdict: str


class StoredRuleChange(Stored, frozen=True):
    rule: str
    subgroup: Group
    about: str | None
    rows: int
    champion: float
    challenger: float
    worse: bool


class StoredDecided(Stored, frozen=True):
    subgroup: Group
    rows: int
    changed: float
    flagged: tuple[float, float] | None
    gained: float | None


class StoredGate(Stored, frozen=True):
    passed: bool
    reason: str
    rows: int
    start: datetime
    end: datetime
    comparisons: list[StoredComparison]
    rules: dict[str, tuple[StoredStatus, StoredStatus]]
    # Ledger format 0001 has none of these.
    rule_changes: list[StoredRuleChange] = msgspec.field(default_factory=list)
    decided: list[StoredDecided] = msgspec.field(default_factory=list)
    harmed: bool = False


class Split(Stored, frozen=True):
    """Some of the rows that a repair used."""

    first: datetime = msgspec.field(name="from")
    last: datetime = msgspec.field(name="to")
    rows: int
    hash: str


class Factors(Stored, frozen=True):
    kind: str
    values: list[tuple[str, float]]


class Lineage(Stored, frozen=True):
    action: str
    method: str
    diagnosis: StoredDiagnosis
    layer: dict[str, Any] | None
    """The calibrator, as the served model's plan has it."""
    prior: list[float] | None
    fitted: Split
    tuned: Split
    tested: Split
    reliability: dict[str, tuple[list[float], list[tuple[float, float, float]]]]
    trained_until: datetime | None
    same_base: dict[str, dict[str, Any] | None] = msgspec.field(default_factory=dict)
    """Earlier versions with this one's base model, and their calibrators."""
    tried: dict[str, float | str | None] = msgspec.field(default_factory=dict)
    notes: list[str] = msgspec.field(default_factory=list)
    factors: Factors | None = None


class ChallengerDetails(Stored, frozen=True):
    lineage: Lineage
    gate: StoredGate


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, value.tobytes()]
    raise TypeError(f"cannot store {type(value).__name__}")


def _to_numpy(kind: type, value: Any) -> np.ndarray:
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)


def converted(value: object, kind: type[Value]) -> Value:
    """Plain values or dataclasses as a stored format, which they must fit exactly."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value, enc_hook=lambda each: each.tolist()), type=kind)


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Codec(Generic[Value]):
    name: str
    stored: Any
    store: Callable[[Value], Any] = _same
    restore: Callable[[Any], Value] = _same

    @property
    def header(self) -> bytes:
        return f"{self.name}\n".encode()

    def encode(self, value: Value) -> bytes:
        return self.header + zlib.compress(msgspec.msgpack.encode(self.store(value), enc_hook=_from_numpy), 1)

    def decode(self, data: bytes) -> Value:
        if not data.startswith(self.header):
            raise DamagedLedger(f"a stored value is not in the format {self.name}")
        try:
            packed = zlib.decompress(data[len(self.header) :])
            return self.restore(msgspec.msgpack.decode(packed, type=self.stored, dec_hook=_to_numpy))
        except (zlib.error, msgspec.DecodeError) as error:
            raise DamagedLedger(f"a stored value does not fit the format {self.name} ({error})") from None


def _store(kind: type[Stored], value: object, **converted: Any) -> Any:
    """The format's own fields. One that the class in memory has lost raises an error here."""
    return kind(**{name: getattr(value, name) for name in kind.__struct_fields__} | converted)


def _restore(kind: Callable[..., Value], stored: Stored, **converted: Any) -> Value:
    return kind(**msgspec.structs.asdict(stored) | converted)


def _store_evidence(evidence: Evidence) -> dict[Group, StoredGroup]:
    return {
        key: _store(StoredGroup, group, samples=tuple(_store(StoredSample, each) for each in group.samples))
        for key, group in evidence.items()
    }


def _restore_evidence(stored: Mapping[Group, StoredGroup]) -> Evidence:
    return {
        key: _restore(GroupStats, group, samples=tuple(_restore(Sample, each) for each in group.samples))
        for key, group in stored.items()
    }


def _store_profile(profile: Profile) -> Any:
    return _store(
        StoredProfile,
        profile,
        evidence=_store_evidence(profile.evidence),
        binnings={name: _store(StoredBinning, each) for name, each in profile.binnings.items()},
        calibrations=tuple(_store(StoredCalibration, each) for each in profile.calibrations),
    )


def _restore_profile(stored: StoredProfile) -> Profile:
    return _restore(
        Profile,
        stored,
        evidence=_restore_evidence(stored.evidence),
        binnings={name: _restore(Binning, each) for name, each in stored.binnings.items()},
        calibrations=tuple(_restore(Calibration, each) for each in stored.calibrations),
    )


def figures_of(metrics: Collection[str] | None = None) -> Codec[list[Measurement]]:
    """A window has thousands of figures, so a reader can ask for those of some metrics alone."""
    return Codec(
        "figures/1",
        list[StoredFigure],
        lambda figures: [_store(StoredFigure, each) for each in figures],
        lambda stored: [_restore(Measurement, each) for each in stored if metrics is None or each.metric in metrics],
    )


FIGURES = figures_of()
VERDICTS = Codec[list[Verdict]](
    "verdicts/1",
    list[StoredVerdict],
    lambda verdicts: [_store(StoredVerdict, each) for each in verdicts],
    lambda stored: [_restore(Verdict, each) for each in stored],
)
EVIDENCE = Codec[Evidence]("evidence/1", dict[Group, StoredGroup], _store_evidence, _restore_evidence)
PROFILE = Codec[Profile]("profile/1", StoredProfile, _store_profile, _restore_profile)
SUMMARY = Codec[WindowSummary]("summary/1", WindowSummary)
DETAILS = Codec[ChallengerDetails]("challenger/1", ChallengerDetails)
GATE = Codec[StoredGate]("gate/1", StoredGate)
