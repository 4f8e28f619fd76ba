"""Retraining: the champion's estimator, refitted on as much history as validation favours."""

import warnings

import numpy as np
from sklearn.base import clone

from govern.remedy import layers, splits
from govern.remedy.case import Case, Proposal
from govern.remedy.champion import positions
from govern.remedy.losses import log_losses, mean_and_variance
from govern.remedy.model import CannotRepair
from govern.remedy.recalibrate import new_threshold


def retrain(case: Case) -> Proposal:
    champion, rows, monitor = case.champion, case.rows, case.monitor
    if champion.estimator is None:
        raise CannotRepair("the champion is not a scikit-learn estimator, so it cannot be refitted")
    split = splits.for_training(rows, case.gate, case.onset, monitor.outcomes_final_after)
    validation, fits = rows.take(split.validation), []
    for tail in splits.histories(rows, split.train, case.onset):
        train = rows.take(tail)
        with warnings.catch_warnings(action="ignore"):
            estimator = clone(champion.estimator).fit(champion.inputs(train), train.label)
        model = champion.with_base(estimator, champion.plan["features"], positions(range(len(rows.labels)), monitor))
        fits.append(
            (mean_and_variance(log_losses(model.raw(validation), validation.label), validation.weight)[0], model, tail)
        )
    _, model, tail = min(fits, key=lambda fit: fit[0])
    raw = model.raw(validation)
    prior = (np.bincount(rows.label[tail]) / len(tail)).tolist()
    model = model.changed(layer=layers.choose(validation, raw, np.arange(len(raw)), case.onset, prior).layer)
    model = model.deciding(monitor, new_threshold(case, validation, model.calibrated(raw)))
    return Proposal(model, "retrain", "the champion's pipeline, refitted", tail, split.validation, prior)
