"""Retraining: of the candidates and lengths of history, the simplest within noise of the best on validation rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from govern.metrics.evidence.sample import Undefined
from govern.repair import splits
from govern.repair.data import Proposal, RepairData
from govern.repair.losses import log_losses, mean_and_variance, simplest
from govern.repair.methods import candidates, layers, trainer
from govern.repair.methods.features import Screening, screen
from govern.repair.methods.recalibrate import new_threshold, steadied
from govern.repair.packaging.champion import class_order, positions
from govern.repair.packaging.model import CannotRepair, Model, frame
from govern.repair.packaging.serving import shipped

MOST_TRAINING, MOST_VALIDATION = 300_000, 60_000
REFIT, BASE_RATE = "the champion's pipeline, refitted", "the base rate"


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    model: Model
    fitted_on: np.ndarray
    losses: np.ndarray
    loss: float


class Search:
    def __init__(self, case: RepairData) -> None:
        self.case, self.settings = case, case.monitor.repair
        split = splits.for_training(case.rows, case.gate, case.onset, case.monitor.outcomes_final_after)
        self.train, self.tuning = split.train[-MOST_TRAINING:], split.validation[-MOST_VALIDATION:]
        self.validation = case.rows.take(self.tuning)
        histories = splits.histories(case.rows, self.train, case.onset)
        self.histories = [tail for tail in histories if len(tail) >= min(len(case.steady) / 2, len(self.train))]
        plan = case.champion.plan
        self.labels = np.array(plan["classes"])[np.argsort(plan["order"])]
        # Callers send the champion's inputs and no more.
        offered = [name for name in plan["inputs"] if name in case.monitor.features or not case.monitor.features]
        self.screening: Screening = screen(
            case.rows.take(np.r_[self.train, self.tuning][-MOST_VALIDATION:]),
            list(dict.fromkeys([*offered, *case.champion.features])),
            case.monitor,
        )
        self.features = [name for name in offered if name in self.screening.allowed]
        self.skipped: dict[str, str] = {}

    def _losses(self, raw: np.ndarray) -> np.ndarray:
        """After calibration on the validation rows, so that resampling and a changed base rate count against none."""
        rows = self.validation
        data = layers.Labelled(
            raw, rows.label.astype(np.intp), np.ones(len(rows)) if rows.weight is None else rows.weight, None
        )
        return log_losses(shipped.calibrate(layers.flexible(data), raw), rows.label)

    def trial(
        self, name: str, features: list[str] | None, at: np.ndarray, fit: Callable[[Any, np.ndarray, Any], Any]
    ) -> Trial:
        champion, rows = self.case.champion, self.case.rows.take(at)
        if len(np.unique(rows.label)) < len(self.labels):
            raise CannotRepair("a class has no training rows")
        inputs = champion.inputs(rows) if features is None else frame(rows, features, champion.types)
        estimator = fit(inputs, self.labels[rows.label], rows.weight)
        order = class_order(list(estimator.classes_), [str(label) for label in self.labels]) or range(len(self.labels))
        model = champion.with_base(estimator, features, positions(order, self.case.monitor))
        losses = self._losses(model.raw(self.validation))
        return Trial(name, model, at, losses, mean_and_variance(losses, self.validation.weight)[0])

    def _best(
        self, name: str, features: list[str] | None, tails: list[np.ndarray], make: Callable[[Any], Any]
    ) -> Iterator[Trial]:
        """The best length of history. A candidate that cannot be fitted to these rows is left out, with the reason."""
        trials = []
        for tail in tails:
            try:
                trials.append(
                    self.trial(name, features, tail, lambda inputs, *rest: candidates.fit(make(inputs), inputs, *rest))
                )
            except Exception as error:
                self.skipped[name] = (
                    str(error) if isinstance(error, CannotRepair) else f"failed to fit ({type(error).__name__})"
                )
        if trials:
            self.skipped.pop(name, None)
            yield min(trials, key=lambda each: each.loss)

    def trials(self) -> Iterator[Trial]:
        champion, wanted = self.case.champion, self.settings.candidates
        if self.settings.trainer or self.settings.deployment:
            yield self.trial(
                "the team's trainer",
                self.features,
                self.train,
                partial(trainer.train, self.settings, self.case.project),
            )
            return
        if refused := [name for name in champion.features if name in self.screening.refused]:
            self.skipped[REFIT] = f"it takes '{refused[0]}', which {self.screening.refused[refused[0]]}"
        elif champion.estimator is not None and "champion" in wanted:
            yield from self._best(REFIT, champion.plan["features"], self.histories, lambda inputs: champion.estimator)
        history, rare = (
            self.train,
            np.bincount(self.case.rows.label[self.train]).min() < candidates.RARE * len(self.train),
        )
        for each in (
            each
            for each in candidates.CANDIDATES
            if each.family in wanted and self.features and (rare or not each.for_imbalance)
        ):
            tails = self.histories if each.own_history else [history[-(each.most_rows or len(history)) :]]
            for trial in self._best(each.name, self.features, tails, partial(candidates.pipeline, each)):
                history = trial.fitted_on if each.own_history else history
                yield trial

    def base_rate(self) -> np.ndarray:
        rows = self.validation
        shares = np.bincount(rows.label, rows.weight, len(self.labels)) / (
            len(rows) if rows.weight is None else rows.weight.sum()
        )
        return -np.log(shares[rows.label])


def retrain(case: RepairData) -> Proposal:
    if case.champion.base is None:
        raise CannotRepair("only the champion's scores are known, so it can be recalibrated but not retrained")
    search = Search(case)
    rows, trials = search.validation, list(search.trials())
    base_rate = search.base_rate()
    tried: dict[str, Any] = (
        {BASE_RATE: mean_and_variance(base_rate, rows.weight)[0]}
        | {each.name: each.loss for each in trials}
        | search.skipped
    )
    usable = [
        each for each in trials if case.monitor.repair.allow_stored_rows or not candidates.stores_rows(each.model.base)
    ]
    if not usable:
        why = next(
            iter(search.skipped.values()),
            "no feature is left to train on" if not trials else "it stores its training rows",
        )
        raise CannotRepair(f"no candidate could be used: {why}")
    # The best of many candidates beats the base rate a little by luck, so it must do so by a standard error.
    gain, variance = mean_and_variance(base_rate - min(usable, key=lambda each: each.loss).losses, rows.weight)
    if gain**2 < variance or gain <= 0:
        raise CannotRepair(
            "no candidate predicts the recent outcomes better than the base rate does, so their quality is in doubt"
        )
    chosen = usable[simplest([each.losses for each in usable], rows.weight)]
    raw, model = chosen.model.raw(rows), chosen.model
    prior = np.average(raw if raw.shape[1] > 1 else np.c_[1 - raw, raw], axis=0, weights=rows.weight).tolist()
    with suppress(Undefined):
        model = model.changed(layer=layers.choose(rows, raw, np.arange(len(raw)), case.onset, prior).layer)
    model, _ = steadied(case, model, search.tuning, same_base=False)
    model = model.deciding(case.monitor, new_threshold(case, rows, model.calibrated(raw)))
    return Proposal(
        model,
        "retrain",
        chosen.name,
        chosen.fitted_on,
        search.tuning,
        prior,
        {"tried": tried, "notes": search.screening.notes},
    )
