"""Build a challenger and put it through the gate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from govern.data.rows import Rows
from govern.metrics.definitions.calibration import reliability
from govern.metrics.evidence.grouping import sorted_samples
from govern.metrics.evidence.profile import Profile, profile
from govern.metrics.stats.intervals import TAIL
from govern.repair.data import Proposal, RepairData
from govern.repair.diagnosis import Diagnosis
from govern.repair.entrant import Entrant
from govern.repair.factors import factors, typical
from govern.repair.gate import Gate, compare
from govern.repair.losses import log_losses, simplest
from govern.repair.methods.recalibrate import recalibrate, rethreshold
from govern.repair.methods.retrain import retrain
from govern.repair.packaging.model import CannotRepair, Model, frame

MOST_REFERENCE, MOST_COMPARED = 200_000, 5_000
SAME_LABELS = 0.005
# Cheapest first.
REMEDIES: dict[str, Callable[[RepairData], Proposal]] = {
    "rethreshold": rethreshold,
    "recalibrate": recalibrate,
    "retrain": retrain,
}


@dataclass(frozen=True, eq=False)
class Challenger:
    model: Model
    gate: Gate
    reference: Profile
    lineage: dict[str, Any]
    new_cut_off: str | None = None
    """Says so, where its labels do not mean what the champion's did."""


def _scores(case: RepairData, proposal: Proposal, at: np.ndarray) -> np.ndarray:
    model = proposal.model
    return model.calibrated(model.raw(case.rows.take(at)) if proposal.action == "retrain" else case.raw[at])


def _diagrams(case: RepairData, rows: Rows, scores: dict[str, np.ndarray]) -> dict[str, Any]:
    if not case.monitor.probabilities or case.monitor.classes:
        return {}
    diagrams = {}
    for name, own in scores.items():
        bins = reliability(sorted_samples(rows.with_scores(own), case.monitor, None)[0][0])
        diagrams[name] = (
            [score for score, _ in bins],
            [(rate.value, *rate.bounds(TAIL)) for _, rate in bins if rate.bounds],
        )
    return diagrams


def remedies(case: RepairData, action: str, diagnosis: Diagnosis) -> list[str]:
    """What to try, in order. A named action is all there is; `repair` follows the diagnosis."""
    if diagnosis.cause == "bad data":
        raise CannotRepair("bad data gets no model change. Correct the data at its source")
    if action != "repair":
        return [action]
    if diagnosis.cause == "lost ranking" or diagnosis.segment:
        order = ["retrain", "recalibrate"]
    else:
        order = (
            ["rethreshold", "retrain"]
            if diagnosis.cause in ("covariate shift", "unclear")
            else ["recalibrate", "retrain"]
        )
    task = case.monitor
    possible = {
        "rethreshold": (task.priced or task.capacity) and not task.classes,
        "recalibrate": task.probabilities,
        "retrain": case.champion.base is not None,
    }
    return [each for each in order if possible[each]] or [
        next((each for each in possible if possible[each]), "retrain")
    ]


def _tested(case: RepairData, proposal: Proposal) -> tuple[Proposal, Gate, np.ndarray]:
    rows = case.rows.take(case.gate)
    scores = rows.scores if proposal.action == "rethreshold" else _scores(case, proposal, case.gate)
    champion, challenger = Entrant(rows.scores, case.champion.threshold), Entrant(scores, proposal.model.threshold)
    return proposal, compare(rows, case.monitor, case.policy, champion, challenger, case.reference), scores


def build(case: RepairData, action: str, diagnosis: Diagnosis) -> Challenger:
    """The first remedy that passes the gate and leaves no rule in breach; else the best that passes; else the first."""
    tried, obstacles = [], []
    for name in remedies(case, action, diagnosis):
        try:
            tried.append(_tested(case, REMEDIES[name](case)))
        except CannotRepair as why:
            obstacles.append(why)
            continue
        if tried[-1][1].passed and all(new != "breach" for _, new in tried[-1][1].rules.values()):
            tried = tried[-1:]
            break
    if not tried:
        raise obstacles[0]
    passed, rows = [each for each in tried if each[1].passed] or tried[:1], case.rows.take(case.gate)
    passed.sort(key=lambda each: list(REMEDIES).index(each[0].action))
    best = (
        simplest([log_losses(scores, rows.label) for _, _, scores in passed], rows.weight)
        if case.monitor.probabilities
        else 0
    )
    return _finished(case, diagnosis, *passed[best])


def _finished(case: RepairData, diagnosis: Diagnosis, proposal: Proposal, gate: Gate, scores: np.ndarray) -> Challenger:
    model, rows, tuning = proposal.model, case.rows.take(case.gate), case.rows.take(proposal.tuned_on)
    recent = np.r_[proposal.tuned_on, case.gate][-MOST_REFERENCE:]
    reference = profile(
        case.rows.take(recent).with_scores(_scores(case, proposal, recent)), case.monitor, model.threshold
    )
    lineage = {
        "action": proposal.action,
        "method": proposal.method,
        "diagnosis": asdict(diagnosis),
        "layer": model.layer,
        "prior": proposal.prior,
        "fitted": case.span(proposal.fitted_on),
        "tuned": case.span(proposal.tuned_on),
        "tested": case.span(case.gate),
        "reliability": _diagrams(case, rows, {"champion": rows.scores, "challenger": scores}),
        **proposal.details,
    }
    if model.can_score(tuning):
        with suppress(CannotRepair):  # a new layer needs no features, and is sound even if they cannot be scored
            lineage["factors"] = factors(model, tuning)
            model = model.changed(typical=typical(frame(tuning, model.features, model.types)))
    if cut_off := _new_cut_off(case, model, rows, scores):
        lineage["notes"] = [*lineage.get("notes", ()), cut_off]
    return Challenger(model, gate, reference.for_storing(), lineage, cut_off)


def _new_cut_off(case: RepairData, model: Model, rows: Rows, scores: np.ndarray) -> str | None:
    """A champion's own labels may follow another cut-off than the monitor's, such as scikit-learn's 0.5."""
    at = np.arange(len(rows))[-MOST_COMPARED:]
    own = case.champion.own_labels(rows.take(at))
    if own is None or model.threshold is None or case.champion.threshold is None:
        return None
    if (own != (rows.scores[at, 0] >= case.champion.threshold)).mean() <= SAME_LABELS:
        return None
    return (
        f"Its predicted labels change their meaning: they follow its threshold of {model.threshold:.3g}, so "
        f"{(scores[at, 0] >= model.threshold).mean():.1%} are the event, where {own.mean():.1%} of the champion's are."
    )
