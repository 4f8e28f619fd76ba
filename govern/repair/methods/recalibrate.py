"""Repairs that leave the base model alone: a new threshold, or a new calibration layer."""

import numpy as np

from govern.data.rows import Rows
from govern.metrics.evidence.grouping import default_threshold
from govern.policy.evidence import Version
from govern.repair import splits
from govern.repair.data import Proposal, RepairData
from govern.repair.entrant import Entrant
from govern.repair.gate import rule_statuses
from govern.repair.methods import layers
from govern.repair.packaging.model import CannotRepair, Model
from govern.repair.rule_changes import Subject, affected, as_window, figures, harmless, worsening


def new_threshold(case: RepairData, rows: Rows, scores: np.ndarray) -> float | None:
    """From costs and capacity, or else the champion's. If that breaches or worsens more rules on these rows than
    flagging as many rows as the champion does, the latter."""
    task, champion = case.monitor, case.champion
    if task.classes:
        return None
    wanted = champion.threshold
    if task.priced or task.capacity or not task.probabilities:
        wanted = default_threshold(task.model_copy(update={"threshold": None}), rows.with_scores(scores))
    known = ~np.isnan(rows.scores[:, 0])
    if champion.threshold is None or not known.any():
        return wanted
    flagged = float((rows.scores[known, 0] >= champion.threshold).mean())
    alike = float(np.quantile(scores[:, 0], 1 - min(flagged, task.capacity or 1), method="higher"))
    if wanted is None:
        return alike

    rules = {rule.name: rule for rule in affected(case.policy)}

    def figures_at(some: Rows, entrant: Entrant) -> dict[Subject, float]:
        version = Version(task, entrant.threshold, case.reference)
        spans = figures(list(rules.values()), version, as_window(some, task, entrant))
        return {subject: span.estimate.value for subject, span in spans.items()}

    compared = rows.take(known)
    before = figures_at(compared, Entrant(compared.scores, champion.threshold))

    def trouble(threshold: float) -> int:
        entrant = Entrant(scores, threshold)
        statuses = rule_statuses(task, case.policy, entrant, as_window(rows, task, entrant), case.reference)
        troubled = [name for name, status in statuses.items() if status == "breach"]
        for subject, after in figures_at(compared, entrant.take(known)).items():
            rule = rules[subject[0]]
            if not subject[1] and worsening(rule, before.get(subject, after), after) > harmless(rule, after):
                troubled.append(rule.name)
        return len(troubled)

    return min((wanted, alike), key=trouble)


def steadied(case: RepairData, model: Model, fitted_on: np.ndarray, same_base: bool) -> tuple[Model, np.ndarray]:
    """The model with its level set on the steady rows, where its layer was fitted on fewer; and the rows now used."""
    at = case.steady if model.can_score(case.rows) else np.intersect1d(case.steady, case.scored)
    if model.layer is None or len(at) <= len(fitted_on):
        return model, fitted_on
    rows = case.rows.take(at)
    raw = case.raw[at] if same_base and not np.isnan(case.raw[at]).any() else model.raw(rows)
    return model.changed(layer=layers.anchored(model.layer, raw, rows)), at


def rethreshold(case: RepairData) -> Proposal:
    if case.monitor.classes or not (case.monitor.priced or case.monitor.capacity):
        raise CannotRepair("a threshold is chosen from costs or capacity, and neither is set")
    at = splits.hold_out(case.rows, case.open_rows, case.onset, 1.0, "to choose a threshold on")
    rows = case.rows.take(at)
    threshold = new_threshold(case, rows, rows.scores)
    return Proposal(
        case.champion.deciding(case.monitor, threshold), "rethreshold", "a new threshold", at, at, case.prior
    )


def recalibrate(case: RepairData) -> Proposal:
    if not case.monitor.probabilities:
        raise CannotRepair("the score is a rank, which has no calibration")
    choice = layers.choose(case.rows, case.raw, case.open_rows, case.onset, case.prior)
    model, at = case.champion.changed(layer=choice.layer), choice.fitted_on
    recent = splits.hold_out(case.rows, at, case.onset, 1.0, "to choose a threshold on")
    model, at = steadied(case, model, at, same_base=True)
    model = model.deciding(
        case.monitor, new_threshold(case, case.rows.take(recent), model.calibrated(case.raw[recent]))
    )
    return Proposal(model, "recalibrate", choice.method, at, recent, case.prior, {"tried": choice.tried})
