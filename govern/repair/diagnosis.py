"""Why a rule is breached, from stored evidence alone: the cause, and whether it is everywhere or in one segment."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import logit

from govern.config import limits
from govern.config.task import Task
from govern.data.subgroups import GroupKey, describe
from govern.metrics.definitions import calibration, decisions, ranking
from govern.metrics.definitions.drift import psi
from govern.metrics.evidence.binning import NULL
from govern.metrics.evidence.group_stats import Evidence, pool
from govern.metrics.evidence.profile import Profile
from govern.metrics.evidence.sample import Sample, Undefined, merge
from govern.metrics.registry import Group
from govern.metrics.stats.intervals import TAIL, Estimate
from govern.policy.evidence import WindowEvidence
from govern.policy.schema import Rule
from govern.policy.wording import figure

Cause = Literal["bad data", "prevalence shift", "covariate shift", "miscalibration", "lost ranking", "unclear"]
CLEAR = 3.0
"""Standard errors that a sign must stand out by. It must also be at least this large:"""
MATERIAL = {"level": 0.1, "slope": 0.15, "ranking": 0.03, "rate": 0.1}
DATA_METRICS = ("rows", "failed_expectations", "staleness", "outcome_coverage", "band_coverage", "null_share")


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    segment: str | None
    """None where it is everywhere."""
    text: str


@dataclass(frozen=True)
class Sign:
    """A figure's distance from what an unharmed model would give."""

    kind: str
    size: float
    error: float
    words: str

    @property
    def clarity(self) -> float:
        return abs(self.size) / self.error if abs(self.size) >= MATERIAL[self.kind] else 0.0

    @property
    def clear(self) -> bool:
        return self.clarity > CLEAR


def _error(estimate: Estimate) -> float:
    if estimate.bounds is None:
        raise Undefined("no interval")
    low, high = estimate.bounds(TAIL)
    return max((high - low) / 3.92, 1e-9)


def _promised_auc(sample: Sample, chance: np.ndarray) -> float:
    """The AUC that these scores would have if each row's chance were right. Other inputs give another AUC."""
    copies = sample.take(np.arange(len(sample)).repeat(2))
    mass = np.array([copies.weight] * 3) * np.c_[1 - chance, chance].ravel()
    return ranking.delong(
        Sample(copies.score, np.tile(np.arange(2, dtype=np.int8), len(sample)), copies.flagged, 1, mass)
    )[0]


def signs(
    sample: Sample, before: Sample | None, to_chance: Callable[[np.ndarray], np.ndarray] | None, group: Group
) -> dict[str, Sign]:
    """Of one class in one group: those that can be measured."""
    by_kind, known = {}, sample.known
    chance = to_chance(known.score) if to_chance else known.score
    with suppress(Undefined):
        auc, error = ranking.roc_auc(known, group), 0.0
        standards = [_promised_auc(known, chance)] if to_chance or group.task.probabilities else []
        if before is not None:
            with suppress(Undefined):
                earlier = ranking.roc_auc(before, group)
                error, standards = _error(earlier), [*standards, earlier.value]
        if standards:
            words = f"ROC-AUC is {auc.value:.2f} where {min(standards):.2f} was to be expected"
            by_kind["ranking"] = Sign(
                "ranking", min(auc.value - min(standards), 0), math.hypot(_error(auc), error), words
            )
    if group.task.probabilities or to_chance:
        scored = known if group.task.probabilities else replace(known, score=np.maximum.accumulate(chance))
        with suppress(Undefined):
            level, times = (
                calibration.calibration_intercept(scored, group),
                calibration.observed_to_expected(scored, group).value,
            )
            by_kind["level"] = Sign(
                "level", level.value, _error(level), f"events are {times:.2f} times what the scores promise"
            )
        with suppress(Undefined):
            slope = calibration.calibration_slope(scored, group)
            words = (
                f"the scores are too {'extreme' if slope.value < 1 else 'timid'} (calibration slope {slope.value:.2f})"
            )
            by_kind["slope"] = Sign("slope", slope.value - 1, _error(slope), words)
    with suppress(Undefined):
        rates = [decisions.prevalence(each, group) for each in (before, known) if each is not None]
        if len(rates) == 2 and all(0 < each.value < 1 for each in rates):
            error = math.hypot(*(_error(each) / (each.value * (1 - each.value)) for each in rates))
            words = f"the event rate went from {figure(rates[0].value, True)} to {figure(rates[1].value, True)}"
            by_kind["rate"] = Sign("rate", float(logit(rates[1].value) - logit(rates[0].value)), error, words)
    return by_kind


def _cause(by_kind: dict[str, Sign]) -> tuple[Cause, list[Sign]] | None:
    clear = {kind: sign for kind, sign in by_kind.items() if sign.clear}
    if "ranking" in clear:
        return "lost ranking", [clear["ranking"]]
    level, rate = clear.get("level"), by_kind.get("rate")
    if "slope" in clear and not (
        level and rate and level.clarity > 4 * clear["slope"].clarity and rate.size / level.size > 0.4
    ):
        return "miscalibration", [clear["slope"]]
    if level:
        moved = rate is not None and rate.clarity > 2 and rate.size / level.size > 0.4
        return ("prevalence shift", [rate, level]) if moved and rate else ("miscalibration", [level])
    return None


def _broken(group: Group, reference: Profile | None, only: Collection[str] = ()) -> Iterator[str]:
    """Signs that the log is wrong, and not the model."""
    for name, bins in group.tally.bins.items():
        if only and name not in only:
            continue
        if group.reference and name in group.reference.bins and group.sample.effective >= 100:
            now, before = (each / each.sum() for each in (bins, group.reference.bins[name]))
            if now[NULL] - before[NULL] > 0.15:
                yield f"'{name}' is missing in {now[NULL]:.0%} of rows, against {before[NULL]:.0%} in the reference"
            elif now.max() > 0.85 and before[now.argmax()] < 0.4:
                yield (
                    f"'{name}' is stuck, or has changed its units: "
                    f"{now.max():.0%} of rows fall where {before[now.argmax()]:.0%} did"
                )
    if group.task.classes or not group.sample.known.total:
        return
    known = group.sample.known
    rate = known.events.total / known.total
    usual = (
        reference.prior[1]
        if reference and len(reference.prior)
        else known.sum(known.score) / known.total
        if group.task.probabilities
        else None
    )
    if usual is None:
        return
    if (
        min(rate / max(usual, 1e-12), (1 - rate) / max(1 - usual, 1e-12)) < 0.05
        and known.effective * min(usual, 1 - usual) > 20
    ):
        yield (
            f"{figure(rate, True)} of outcomes are events, where {figure(usual, True)} is usual, "
            "as if one label were not being recorded"
        )
    with suppress(Undefined):
        if abs(rate - (1 - usual)) < 0.1 and ranking.delong(known)[0] < 0.4 and known.effective >= 100:
            yield "the outcomes are the mirror image of the scores, as if the labels were swapped"


def _drifted(group: Group) -> list[str]:
    lows = {}
    if not group.reference:
        return []
    for name in group.tally.bins:
        with suppress(Undefined):
            estimate = psi(group, name)
            lows[name] = estimate.bounds(1e-3)[0] if estimate.bounds else 0.0
    return [name for name in sorted(lows, key=lambda name: -lows[name]) if lows[name] > 0.02]


def _segment(
    evidence: Evidence, of: Callable[[Sample, GroupKey], dict[str, Sign]], at: int
) -> tuple[GroupKey, dict[str, Sign]] | None:
    """The group with a clear sign that the rest of its kind mostly lack."""
    kinds = defaultdict(list)
    for key in filter(None, evidence):
        kinds[tuple(column for column, _ in key)].append(key)
    by_group = {key: of(evidence[key].samples[at], key) for keys in kinds.values() if len(keys) > 1 for key in keys}
    suspects = [
        (key, sign) for key, own in by_group.items() for sign in own.values() if sign.clear and sign.kind != "rate"
    ]
    suspects = [(key, sign) for key, sign in suspects if evidence[key].samples[at].n >= limits.SMALLEST_GROUP]
    best = None
    for key, sign in sorted(suspects, key=lambda each: -each[1].clarity)[:20]:
        others = [evidence[other].samples[at] for other in kinds[tuple(column for column, _ in key)] if other != key]
        rest = of(merge(others, max(each.design_effect for each in others)), ()).get(sign.kind)
        if (
            rest
            and rest.size / sign.size < 0.4
            and (apart := abs(sign.size - rest.size) / math.hypot(sign.error, rest.error)) > CLEAR + 0.5
        ):
            best = max(best or (0.0, key), (apart, key))
    return (best[1], by_group[best[1]]) if best else None


def diagnose(
    rule: Rule, windows: Sequence[WindowEvidence], task: Task, reference: Profile | None, features: Sequence[str] = ()
) -> Diagnosis:
    """`windows` are the valid ones since the harm began, and `features` those that the rule is breached for."""
    if rule.metric in DATA_METRICS or not windows:
        return Diagnosis("bad data", None, "The cause lies in the data, and not in the model.")
    evidence = {
        key: pool([(each.number, each.evidence[key]) for each in windows if key in each.evidence])
        for key in windows[-1].evidence
    }
    before = reference.evidence if reference else {}
    group = Group(evidence[()], task, reference=before.get(()))
    latest = replace(group, tally=windows[-1].evidence[()])
    if broken := list(_broken(latest, reference, features if rule.is_about_inputs else ())):
        return Diagnosis("bad data", None, f"The evidence points to bad data or labels: {'; '.join(broken[:3])}.")
    if rule.metric == "flag_rate":
        return Diagnosis("unclear", None, "The scores and outcomes cannot say why this flag is raised.")
    if rule.is_about_inputs:
        moved = ", ".join(features[:3]) or "the inputs"
        text = (
            f"The evidence points to covariate shift: {moved} moved. The rules on outcomes tell whether it does harm."
        )
        return Diagnosis("covariate shift", None, text)
    candidates: list[tuple[float, Diagnosis]] = []
    for at, name in enumerate(task.classes or [""]):

        def of(sample: Sample, key: GroupKey, at: int = at) -> dict[str, Sign]:
            to_chance = reference.calibrations[at] if reference and reference.calibrations else None
            return signs(sample, before[key].samples[at] if key in before else None, to_chance, group)

        key, own = _segment(evidence, of, at) or ((), of(group.sample if not at else evidence[()].samples[at], ()))
        if cause := _cause(own):
            where = f"in one segment, {describe(key)}" if key else "everywhere"
            intact = "" if cause[0] == "lost ranking" else ", with the ranking intact"
            of_class = f"for class {name}, " if name else ""
            told = ", and ".join(sign.words for sign in cause[1])
            text = f"The evidence points to {cause[0]} {where}{intact}: {of_class}{told}."
            strength = cause[1][-1].clarity + 1e6 * (cause[0] == "lost ranking")
            candidates.append((strength, Diagnosis(cause[0], describe(key) if key else None, text)))
    if candidates:
        return max(candidates, key=lambda each: each[0])[1]
    if drifted := _drifted(group):
        scores = (
            " The scores still match the outcomes."
            if group.sample.known.total
            else " Outcomes will tell whether it does harm."
        )
        return Diagnosis(
            "covariate shift", None, f"The evidence points to covariate shift: {', '.join(drifted[:3])} moved.{scores}"
        )
    return Diagnosis(
        "unclear",
        None,
        "No shift in the data or the scores stands out. The threshold or the limit may not suit this model.",
    )
