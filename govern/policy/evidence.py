"""The figure that a rule limits, from the last 1, 2, 4, 8 and 16 windows of one model version."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from govern.config import limits
from govern.config.task import Cut, Task
from govern.data.subgroups import MISSING, GroupKey, band_names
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
SMALL_GROUP = 20
"""A group with fewer than this many times `min_rows` in 16 windows may be pooled further back. A larger one that
cannot be judged lacks something other than rows, and older windows must not speak for it."""
PLENTY = 20
"""Where this many were to be expected, fewer than a quarter of them is not chance."""
LONGER_SPANS = 2
"""They stand in for spans that could not be tested, so they take nothing more from the budget."""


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
    reading: str = ""
    """Names the settings that say what its rows mean. Windows that were read differently are never pooled."""
    reference: int = 0
    """Names the reference whose bins it was counted in."""

    @cached_property
    def number(self) -> int:
        return self.window.number

    def obstacle(self, rule: Rule) -> str | None:
        if self.quarantined:
            return None if rule.is_fact and not rule.for_each else "the window is quarantined"
        if rule.needs_outcomes and not self.final:
            return "outcomes are not final yet"
        coverage = self.figures.get(("outcome_coverage", (), None))
        if rule.metric == "outcome_coverage" and not (coverage and coverage.value is None):
            return None
        return self.untrusted if rule.needs_outcomes else None


Windows = tuple[WindowEvidence, ...]


@dataclass(frozen=True, eq=False)
class Version:
    """What belongs to the model version being judged."""

    task: Task
    threshold: float | None = 0.5
    reference: Evidence | None = None


@dataclass(frozen=True, eq=False)
class Span:
    """A rule's figure for one group over some recent windows."""

    windows: Windows
    estimate: Estimate
    rows: int
    versus: GroupKey | None = None


@dataclass(frozen=True)
class NotJudged:
    """A span that has no figure fit to judge."""

    windows: Windows
    reason: str


def _is_cut_by(key: GroupKey, cuts: Sequence[Cut]) -> bool:
    if [column for column, _ in key] != [cut.column for cut in cuts]:
        return False
    values = (value for _, value in key)
    return all(
        not cut.edges or value in (*band_names(cut.edges), MISSING) for cut, value in zip(cuts, values, strict=True)
    )


def _of_rule(rule: Rule, keys: Collection[GroupKey]) -> list[GroupKey]:
    return [key for cuts in rule.for_each for key in keys if _is_cut_by(key, cuts)]


class History:
    """The latest window and those before it, oldest first. Pools are kept, since rules share them.

    `earlier` gives the windows before `windows`. It is called only when a small group needs them.
    """

    def __init__(
        self,
        version: Version,
        windows: Sequence[WindowEvidence],
        earlier: Callable[[], Sequence[WindowEvidence]] = tuple,
    ) -> None:
        self.version = version
        self.latest = windows[-1]
        self.windows = self._last(SPANS[-1], windows)
        self._given = windows
        self._earlier = earlier
        self._groups: dict[tuple[GroupKey, Windows], Group] = {}
        self._own: dict[tuple[int, GroupKey, str | None, Windows], Span | NotJudged] = {}
        self._rivals: dict[tuple[object, ...], Callable[[GroupKey], GroupKey]] = {}

    @cached_property
    def _every_window(self) -> Windows:
        return (*self._earlier(), *self._given)

    def _last(self, length: int, windows: Sequence[WindowEvidence]) -> Windows:
        return tuple(each for each in windows if each.number > self.latest.number - length)

    def _usable(self, rule: Rule, windows: Windows, start: datetime | None) -> Windows:
        binned = "reference" in METRICS[rule.metric].needs
        return tuple(
            each
            for each in windows
            if not each.obstacle(rule)
            and each.window.start >= (start or datetime.min)
            and each.reading == self.latest.reading
            and (not binned or each.reference == self.latest.reference)
        )

    def groups(self, rule: Rule) -> list[GroupKey]:
        """Those in the latest window, and for a volume rule also those that have just vanished, but for strays."""
        if not rule.for_each:
            return [()]
        keys = dict.fromkeys(self.latest.evidence)
        if rule.metric == "rows":
            recent = dict.fromkeys(key for window in reversed(self.windows) for key in window.evidence)
            keys |= {key: None for key in recent if self.most_rows(key) >= limits.SMALLEST_GROUP}
        return _of_rule(rule, keys)

    def most_rows(self, key: GroupKey) -> int:
        """That the group had in a recent window."""
        return max((each.evidence[key].samples[0].n for each in self.windows if key in each.evidence), default=0)

    def group(self, key: GroupKey, windows: Windows) -> Group:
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
    ) -> list[Span | NotJudged]:
        """Shortest first, and none with a window before `start`."""
        usable = self._usable(rule, self.windows, start)
        lengths = SPANS if rule.pooled else SPANS[:1]
        pools = dict.fromkeys(self._last(length, usable) for length in lengths)
        spans = [self._span(rule, key, about, windows, tail) for windows in pools]
        if not rule.pooled or any(isinstance(span, Span) for span in spans):
            return spans
        rows = sum(each.evidence[key].samples[0].n for each in usable if key in each.evidence)
        if rows < SMALL_GROUP * rule.min_rows:
            spans += self._longer_spans(rule, key, about, start, tail)
        return spans

    def _longer_spans(
        self, rule: Rule, key: GroupKey, about: str | None, start: datetime | None, tail: float
    ) -> Iterator[Span | NotJudged]:
        """The last 32 windows, then 64, and so on, until they hold enough to judge."""
        usable = self._usable(rule, self._every_window, start)
        length, judged = SPANS[-1], 0
        while judged < LONGER_SPANS and usable[0].number <= self.latest.number - length:
            length *= 2
            span = self._span(rule, key, about, self._last(length, usable), tail)
            judged += isinstance(span, Span)
            yield span

    def _span(self, rule: Rule, key: GroupKey, about: str | None, windows: Windows, tail: float) -> Span | NotJudged:
        own = self.own(rule, key, about, windows)
        if isinstance(own, NotJudged):
            return own
        try:
            return self._limited(rule, key, about, own, tail)
        except Undefined as why:
            return NotJudged(windows, str(why))

    def _counts(self, rule: Rule, key: GroupKey, about: str | None, windows: Windows) -> tuple[int, int, int]:
        """The group's rows, its events, and the rows that the rule's figure counts."""
        group, classes = self.group(key, windows), self.version.task.classes
        sample = group.tally.samples[classes.index(about) if about in classes else 0]
        events = sample.events.n if rule.needs_outcomes else 0
        try:
            return sample.n, events, METRICS[rule.metric].estimate(group, about).n
        except Undefined:
            return sample.n, events, 0

    def dried_up(self, rule: Rule, key: GroupKey, about: str | None, recent: NotJudged, longer: Span) -> bool:
        """Whether the recent windows lack what the older ones had plenty of, as when a feed of events stops."""
        rows, *counts = self._counts(rule, key, about, recent.windows)
        all_rows, *all_counts = self._counts(rule, key, about, longer.windows)
        expected = [count * rows / all_rows for count in all_counts]
        return any(usual >= PLENTY and count < usual / 4 for count, usual in zip(counts, expected, strict=True))

    def vanished(self, rule: Rule) -> list[GroupKey]:
        """Groups that a recent window had enough rows of, and the latest has none of."""
        if not rule.for_each or self.latest.obstacle(rule):
            return []
        gone = {
            key: None
            for window in self.windows
            for key in window.evidence.keys() - self.latest.evidence.keys()
            if window.evidence[key].samples[0].n >= rule.min_rows
        }
        return _of_rule(rule, sorted(gone))

    def is_blank(self, key: GroupKey) -> bool:
        """Whether the group is all the rows, for lack of any value in its column."""
        evidence = self.latest.evidence
        return any(value == MISSING for _, value in key) and evidence[key].samples[0].n == evidence[()].samples[0].n

    def below_minimum(self, rule: Rule, key: GroupKey, about: str | None, start: datetime | None) -> Span | None:
        """A group's pooled figure, though it lacks the rule's minimum of evidence."""
        if not rule.pooled or rule.limit.kind != "value":
            return None
        windows = self._usable(rule, self.windows, start)
        try:
            group = self.group(key, windows)
            return Span(windows, METRICS[rule.metric].estimate(group, about), group.sample.n)
        except Undefined:
            return None

    def own(self, rule: Rule, key: GroupKey, about: str | None, windows: Windows) -> Span | NotJudged:
        """The metric itself, if the windows hold the rule's minimum of evidence."""
        index = (id(rule), key, about, windows)
        if index not in self._own:
            try:
                self._own[index] = self._measured(rule, key, about, windows)
            except Undefined as why:
                self._own[index] = NotJudged(windows, str(why))
        return self._own[index]

    def _measured(self, rule: Rule, key: GroupKey, about: str | None, windows: Windows) -> Span:
        metric = METRICS[rule.metric]
        stored = self.latest.figures.get((rule.metric, key, about))
        if rule.is_fact:
            count = stored.value if stored and stored.value else 0.0
            rows = max(self.most_rows(key) if key else 0, stored.n if stored else 0)
            return Span(windows, Estimate(count, int(count), lambda tail: (count, count)), rows)
        group = self.group(key, windows)
        estimate = metric.estimate(group, about) if metric.compute else recorded(stored)
        if metric.compute and len(windows) == 1 and stored:
            estimate = estimate.at(stored.value)
        classes = self.version.task.classes
        sample = group.tally.samples[classes.index(about) if about in classes else 0]
        judged = sample.known if "outcomes" in metric.needs else sample
        if judged.effective < rule.min_rows - 1e-6:
            raise Undefined(f"too few rows: {judged.effective:,.0f} of the {rule.min_rows:,} needed")
        if "outcomes" in metric.needs and (about in classes or not classes):
            # A model that promised 80 events and saw none has been tested well enough.
            promised = 0.0
            if "probabilities" in metric.needs:
                promised = judged.sum(judged.score) * judged.effective / judged.total
            if max(sample.events.effective, promised) < rule.min_events - 1e-6:
                raise Undefined(f"too few events: {sample.events.effective:,.0f} of the {rule.min_events:,} needed")
        if estimate.n < min(FEWEST_COUNTED, rule.min_rows, max(rule.min_events, 1)):
            raise Undefined(f"too few rows count towards it: {estimate.n}")
        if estimate.bounds is None and not rule.hard:
            raise Undefined(estimate.note or "no interval")
        return Span(windows, estimate, sample.n)

    def _limited(self, rule: Rule, key: GroupKey, about: str | None, own: Span, tail: float) -> Span:
        kind, metric = rule.limit.kind, METRICS[rule.metric]
        if kind == "value":
            return own
        if kind in ("gap", "ratio"):
            rival = self._rival(rule, key, about, own.windows, tail)
            theirs = self.own(rule, rival, about, own.windows)
            if isinstance(theirs, NotJudged):
                raise Undefined(f"the group to compare with has {theirs.reason}")
            compare = gap if kind == "gap" else parity
            return replace(own, estimate=compare(own.estimate, theirs.estimate, metric.better), versus=rival)
        reference = (self.version.reference or {}).get(key)
        if not reference:
            raise Undefined("the reference has no such group")
        try:
            before = metric.estimate(self._as_group(reference, key), about)
        except Undefined as why:
            raise Undefined(f"in the reference: {why}") from None
        if before.bounds is None and not rule.hard:
            raise Undefined("the reference has too few events")
        if kind == "change":
            return replace(own, estimate=difference(own.estimate, before))
        times = ratio(own.estimate, before, "the reference's value is not above 0")
        return replace(own, estimate=times.map(lambda value: value - 1))

    def _rival(self, rule: Rule, key: GroupKey, about: str | None, windows: Windows, tail: float) -> GroupKey:
        columns = tuple(column for column, _ in key)
        index = (id(rule), columns, about, windows)
        if index not in self._rivals:
            peers = [peer for peer in self.groups(rule) if tuple(column for column, _ in peer) == columns]
            spans = {peer: self.own(rule, peer, about, windows) for peer in peers}
            estimates = {peer: span.estimate for peer, span in spans.items() if isinstance(span, Span)}
            better = METRICS[rule.metric].better
            self._rivals[index] = best_other(estimates, better, None if rule.hard else tail, rule.against)
        return self._rivals[index](key)


def recorded(figure: Measurement | None) -> Estimate:
    """A stored figure. It has only its 95% interval, which can show `watch` but is too narrow for a breach."""
    if figure is None or figure.value is None:
        raise Undefined((figure.reason if figure else None) or "not measured")
    low, high = figure.low, figure.high
    return Estimate(
        figure.value, figure.n, None if low is None or high is None else lambda tail: (low, high), figure.note
    )
