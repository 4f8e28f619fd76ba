"""Build a challenger and put it through the gate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from govern.data.rows import Rows
from govern.metrics.calibration import reliability
from govern.metrics.grouping import sorted_samples
from govern.metrics.intervals import TAIL
from govern.metrics.profile import Profile, profile
from govern.remedy.case import Case, Proposal
from govern.remedy.gate import Entrant, Gate, compare
from govern.remedy.model import Model
from govern.remedy.recalibrate import recalibrate, rethreshold
from govern.remedy.retrain import retrain

REMEDIES: dict[str, Callable[[Case], Proposal]] = {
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


def _scores(case: Case, proposal: Proposal, at: np.ndarray) -> np.ndarray:
    model = proposal.model
    return model.calibrated(model.raw(case.rows.take(at)) if proposal.action == "retrain" else case.raw[at])


def _diagrams(case: Case, rows: Rows, scores: dict[str, np.ndarray]) -> dict[str, Any]:
    found = {}
    for name, own in scores.items() if case.monitor.probabilities and not case.monitor.classes else ():
        bins = reliability(sorted_samples(rows.with_scores(own), case.monitor, None)[0][0])
        found[name] = (
            [score for score, _ in bins],
            [(rate.value, *rate.bounds(TAIL)) for _, rate in bins if rate.bounds],
        )
    return found


def build(case: Case, action: str) -> Challenger:
    proposal = REMEDIES[action](case)
    model, rows = proposal.model, case.rows.take(case.gate)
    scores = rows.scores if proposal.action == "rethreshold" else _scores(case, proposal, case.gate)
    gate = compare(
        rows,
        case.monitor,
        case.policy,
        Entrant(rows.scores, case.champion.threshold),
        Entrant(scores, model.threshold),
        case.reference,
    )
    recent = np.r_[proposal.tuned_on, case.gate]
    reference = profile(
        case.rows.take(recent).with_scores(_scores(case, proposal, recent)), case.monitor, model.threshold
    )
    lineage = {
        "action": proposal.action,
        "method": proposal.method,
        "layer": model.layer,
        "prior": proposal.prior,
        "fitted": case.span(proposal.fitted_on),
        "tuned": case.span(proposal.tuned_on),
        "tested": case.span(case.gate),
        "reliability": _diagrams(case, rows, {"champion": rows.scores, "challenger": scores}),
        **proposal.details,
    }
    return Challenger(model, gate, reference.for_storing(), lineage)
