"""The figure that a rule limits, from the last 1, 2, 4, 8 and 16 windows of one model version."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from govern.config.task import Task
from govern.data.subgroups import GroupKey, band_names
from govern.data.windows import SPANS, Window
from govern.metrics.definitions.fairness import best_other, gap, parity
from govern.metrics.evidence.group_stats import Evidence, GroupStats, pool
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import METRICS, Group, Measurement
from govern.metrics.stats.intervals import Estimate, difference, ratio
from govern.policy.schema import Rule

Figures = Mapping[tuple[str, GroupKey, str | None], Measurement]
FEWEST_COUNTED = 10
"""A rate needs this many rows under its fraction bar, whatever the size of the group."""


@dataclass(frozen=True, eq=False)
class WindowEvidence:
    """One window of one version, as measured."""

    window: Window
    evidence: Evidence
    figures: Figures = field(default_factory=dict)
    final: bool = True
    quarantined: bool = False
    untrusted: str | None = None
    """Why its outcomes cannot be judged, though they are final."""
    versions: int = 1
    """How many versions share the window, and so its part of the budget."""

    @cached_property
    def number(self) -> int:
        return self.window.number

    def obstacle(self, rule: Rule) -> str | None:
        if self.quarantined:
            return None if rule.is_fact and not rule.for_each else "the window is quarantined"
        if rule.needs_outcomes and not self.final:
            return "outcomes are not final yet"
        return self.untrusted if rule.needs_outcomes and rule.metric != "outcome_coverage" else None


@dataclass(frozen=True, eq=False)
class Version:
    """What belongs to the model version being judged."""

    task: Task
    threshold: float | None = 0.5
    reference: Evidence | None = None


@dataclass(frozen=True, eq=False)
class Span:
    """A rule's figure for one group over some recent windows."""

    windows: Sequence[WindowEvidence]
    estimate: Estimate
    rows: int
    versus: GroupKey | None = None


class History:
    """The latest window and those before it. Pools are kept, since rules share them."""

    def __init__(self, version: Version, windows: Sequence[WindowEvidence]) -> None:
        self.version, self.latest = version, windows[-1]
        self.windows = [seen for seen in windows if seen.number > self.latest.number - SPANS[-1]]
        self._groups: dict[tuple[GroupKey, tuple[WindowEvidence, ...]], Group] = {}
        self._own: dict[tuple[int, GroupKey, str | None, tuple[WindowEvidence, ...]], Span | str] = {}
        self._rivals: dict[tuple[object, ...], Callable[[GroupKey], GroupKey]] = {}

    def groups(self, rule: Rule) -> list[GroupKey]:
        """Those in the latest window, and for a volume rule also those that have just vanished."""
        if not rule.for_each:
            return [()]
        recent = self.windows if rule.metric == "rows" else [self.latest]
        keys = dict.fromkeys(key for seen in reversed(recent) for key in seen.evidence)
        return [
            key
            for cuts in rule.for_each
            for key in keys
            if [column for column, _ in key] == [cut.column for cut in cuts]
            and all(
                not cut.edges or value in (*band_names(cut.edges), "(missing)")
                for cut, (_, value) in zip(cuts, key, strict=True)
            )
        ]

    def group(self, key: GroupKey, windows: tuple[WindowEvidence, ...]) -> Group:
        if (key, windows) not in self._groups:
            tallies = [(seen.number, seen.evidence[key]) for seen in windows if key in seen.evidence]
            if not tallies:
                raise Undefined("no rows")
            self._groups[key, windows] = self._as_group(pool(tallies), key)
        return self._groups[key, windows]

    def _as_group(self, tally: GroupStats, key: GroupKey) -> Group:
        return Group(tally, self.version.task, self.version.threshold, (self.version.reference or {}).get(key))

    def subjects(self, rule: Rule, key: GroupKey) -> Sequence[str | None]:
        """The features or classes that the rule is about. Unless it names some: the overall figure, or else each."""
        task, metric = self.version.task, METRICS[rule.metric]
        if named := rule.feature or rule.of_class:
            scores = list(task.columns.score.values())
            aliased = "reference" in metric.needs and "score" not in task.features
            return [column for name in named for column in (scores if name == "score" and aliased else [name])]
        if metric.compute is None:
            return [about for name, of, about in self.latest.figures if (name, of) == (rule.metric, key)] or [None]
        every = metric.about(self.group(key, (self.latest,))) if key in self.latest.evidence else []
        return [None] if None in every or not every else every

    def spans(
        self, rule: Rule, key: GroupKey, about: str | None, start: datetime | None, tail: float
    ) -> Iterator[Span | str]:
        """Shortest first. A text says why that span cannot be judged."""
        usable = [
            seen for seen in self.windows if not seen.obstacle(rule) and (not start or seen.window.start >= start)
        ]
        lengths = SPANS if METRICS[rule.metric].pooled and METRICS[rule.metric].compute else SPANS[:1]
        for windows in dict.fromkeys(
            tuple(seen for seen in usable if seen.number > self.latest.number - n) for n in lengths
        ):
            own = self.own(rule, key, about, windows)
            try:
                yield own if isinstance(own, str) else self._limited(rule, key, about, own, tail)
            except Undefined as why:
                yield str(why)

    def own(self, rule: Rule, key: GroupKey, about: str | None, windows: tuple[WindowEvidence, ...]) -> Span | str:
        """The metric itself, if the windows hold the rule's minimum of evidence."""
        if (index := (id(rule), key, about, windows)) not in self._own:
            try:
                self._own[index] = self._measured(rule, key, about, windows)
            except Undefined as why:
                self._own[index] = str(why)
        return self._own[index]

    def _measured(self, rule: Rule, key: GroupKey, about: str | None, windows: tuple[WindowEvidence, ...]) -> Span:
        metric, stored = METRICS[rule.metric], self.latest.figures.get((rule.metric, key, about))
        if rule.is_fact:
            count = stored.value if stored and stored.value else 0.0
            return Span(windows, Estimate(count, int(count), lambda tail: (count, count)), stored.n if stored else 0)
        group = self.group(key, windows)
        if metric.compute:
            found = metric.estimate(group, about)
            found = found.at(stored.value) if len(windows) == 1 and stored else found
        else:
            found = recorded(stored)
        classes = self.version.task.classes
        sample = group.tally.samples[classes.index(about) if about in classes else 0]
        judged = sample.known if "outcomes" in metric.needs else sample
        if judged.effective < rule.min_rows - 1e-6:
            raise Undefined(f"too few rows: {judged.effective:,.0f} of the {rule.min_rows:,} needed")
        if "outcomes" in metric.needs and (about in classes or not classes):
            # A model that promised 80 events and saw none has been tested well enough.
            promised = (
                judged.sum(judged.score) * judged.effective / judged.total if "probabilities" in metric.needs else 0
            )
            if max(sample.events.effective, promised) < rule.min_events - 1e-6:
                raise Undefined(f"too few events: {sample.events.effective:,.0f} of the {rule.min_events:,} needed")
        if found.n < min(FEWEST_COUNTED, rule.min_rows, max(rule.min_events, 1)):
            raise Undefined(f"too few rows count towards it: {found.n}")
        if found.bounds is None and not rule.hard:
            raise Undefined(found.note or "no interval")
        return Span(windows, found, sample.n)

    def _limited(self, rule: Rule, key: GroupKey, about: str | None, own: Span, tail: float) -> Span:
        kind, metric = rule.limit.kind, METRICS[rule.metric]
        if kind == "value":
            return own
        if kind in ("gap", "ratio"):
            rival = self._rival(rule, key, about, tuple(own.windows), tail)
            theirs = self.own(rule, rival, about, tuple(own.windows))
            if isinstance(theirs, str):
                raise Undefined(f"the group to compare with has {theirs}")
            compare = gap if kind == "gap" else parity
            return replace(own, estimate=compare(own.estimate, theirs.estimate, metric.better), versus=rival)
        if not (tally := (self.version.reference or {}).get(key)):
            raise Undefined("the reference has no such group")
        try:
            before = metric.estimate(self._as_group(tally, key), about)
        except Undefined as why:
            raise Undefined(f"in the reference: {why}") from None
        if before.bounds is None and not rule.hard:
            raise Undefined("the reference has too few events")
        if kind == "change":
            return replace(own, estimate=difference(own.estimate, before))
        return replace(
            own, estimate=ratio(own.estimate, before, "the reference's value is not above 0").map(lambda r: r - 1)
        )

    def _rival(
        self, rule: Rule, key: GroupKey, about: str | None, windows: tuple[WindowEvidence, ...], tail: float
    ) -> GroupKey:
        columns = tuple(column for column, _ in key)
        if (index := (id(rule), columns, about, windows)) not in self._rivals:
            peers = [peer for peer in self.groups(rule) if tuple(column for column, _ in peer) == columns]
            spans = {peer: self.own(rule, peer, about, windows) for peer in peers}
            found = {peer: span.estimate for peer, span in spans.items() if isinstance(span, Span)}
            self._rivals[index] = best_other(
                found, METRICS[rule.metric].better, None if rule.hard else tail, rule.against
            )
        return self._rivals[index](key)


def recorded(figure: Measurement | None) -> Estimate:
    """A stored figure. It has only its 95% interval, which can show `watch` but is too narrow for a breach."""
    if figure is None or figure.value is None:
        raise Undefined((figure.reason if figure else None) or "not measured")
    low, high = figure.low, figure.high
    return Estimate(
        figure.value, figure.n, None if low is None or high is None else lambda tail: (low, high), figure.note
    )
