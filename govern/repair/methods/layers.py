"""Calibration layers. Each rises strictly, so it keeps the ranking and can be undone when a new one replaces it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, softmax

from govern.data.rows import Rows
from govern.metrics.evidence.sample import Undefined
from govern.metrics.stats import logistic
from govern.repair import splits
from govern.repair.losses import log_losses, mean_and_variance, simplest
from govern.repair.packaging.serving import shipped

Layer = dict[str, Any]
FLATTEST = 0.05
"""The least slope that a layer may have."""


@dataclass(frozen=True)
class Labelled:
    raw: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    prior: list[float] | None
    """Each class's share where the base was built."""

    @property
    def shares(self) -> np.ndarray:
        totals = np.bincount(self.label, self.weight, max(self.raw.shape[1], 2)) + 0.5
        return np.asarray(totals / totals.sum())


def prior_adjustment(data: Labelled) -> Layer:
    if not data.prior or min(data.prior) <= 0:
        raise Undefined("the base's own prevalence is not known")
    moved = np.log(data.shares / data.prior)
    return {"a": moved.tolist() if data.raw.shape[1] > 1 else float(moved[1] - moved[0]), "b": 1.0}


def intercept_shift(data: Labelled) -> Layer:
    odds = shipped.log_odds(data.raw[:, 0])
    return {
        "a": float(logistic.fit(np.ones((1, len(odds))), data.label == 1, data.weight, odds, ridge=1e-3)[0]),
        "b": 1.0,
    }


def platt(data: Labelled) -> Layer:
    odds = shipped.log_odds(data.raw[:, 0])
    # Fitted as a change from no layer at all, so that the faint ridge pulls towards leaving scores alone.
    a, extra = logistic.fit(np.array([np.ones(len(odds)), odds]), data.label == 1, data.weight, odds, ridge=1e-3)
    if 1 + extra >= FLATTEST:
        return {"a": float(a), "b": float(1 + extra)}
    return {
        "a": float(logistic.fit(np.ones((1, len(odds))), data.label == 1, data.weight, FLATTEST * odds)[0]),
        "b": FLATTEST,
    }


def isotonic(data: Labelled) -> Layer:
    """Centred isotonic regression: lines join the middles of the steps, so no two scores become tied."""
    odds, level = np.unique(shipped.log_odds(data.raw[:, 0]), return_inverse=True)
    weight, events = np.bincount(level, data.weight), np.bincount(level, data.weight * (data.label == 1))
    starts = isotonic_regression(events / weight, weights=weight).blocks[:-1]
    weights, hits, middles = (np.add.reduceat(values, starts) for values in (weight, events, weight * odds))
    x, y = middles / weights, np.maximum.accumulate(shipped.log_odds((hits + 0.5) / (weights + 1)))
    return {"x": x.tolist(), "y": (y + 0.01 * (x - np.average(x, weights=weights))).tolist()}


def _softmax(data: Labelled, offsets: bool) -> Layer:
    logs, count = np.log(np.maximum(data.raw, shipped.CLIP)), data.raw.shape[1]
    share, rows = data.weight / data.weight.sum(), np.arange(len(logs))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(point[0] * logs + point[1:], axis=1)
        value = -float(share @ np.log(np.maximum(chances[rows, data.label], 1e-300)))
        chances[rows, data.label] -= 1
        return value, np.r_[share @ (chances * logs).sum(axis=1), share @ chances]

    bounds = [(FLATTEST, 20), *[(-10, 10) if offsets else (0, 0)] * count]
    point = minimize(loss, np.r_[1.0, np.zeros(count)], jac=True, bounds=bounds, method="L-BFGS-B").x
    return {"a": point[1:].tolist(), "b": float(point[0])}


# Simplest first.
BINARY: dict[str, Callable[[Labelled], Layer]] = {
    "intercept shift": intercept_shift,
    "prior adjustment": prior_adjustment,
    "Platt scaling": platt,
    "isotonic regression": isotonic,
}
MULTICLASS: dict[str, Callable[[Labelled], Layer]] = {
    "temperature scaling": lambda data: _softmax(data, offsets=False),
    "prior adjustment": prior_adjustment,
    "temperature scaling with class offsets": lambda data: _softmax(data, offsets=True),
}


def flexible(data: Labelled) -> Layer:
    """A layer that mends both level and spread, with few parameters."""
    return _softmax(data, offsets=True) if data.raw.shape[1] > 1 else platt(data)


def anchored(layer: Layer, raw: np.ndarray, rows: Rows) -> Layer:
    """The layer, moved so that its level is right on these rows. Its shape stays."""
    scores = shipped.calibrate(layer, raw)
    data = Labelled(
        scores,
        rows.label.astype(np.intp),
        np.ones(len(rows)) if rows.weight is None else rows.weight,
        scores.mean(axis=0).tolist(),
    )
    move = (prior_adjustment if raw.shape[1] > 1 else intercept_shift)(data)["a"]
    return layer | {name: (np.array(layer[name]) + move).tolist() for name in ("a", "y") if name in layer}


def undo(layer: Layer | None, scores: np.ndarray) -> np.ndarray:
    """The base's scores, from those that were logged after the layer."""
    if layer is None:
        return scores
    if "x" in layer:
        return np.asarray(shipped.calibrate({"x": layer["y"], "y": layer["x"]}, scores, 1e-15))
    if scores.shape[1] == 1:
        return np.asarray(expit((shipped.log_odds(scores, 1e-15) - layer["a"]) / layer["b"]))
    return np.asarray(shipped.calibrate({"a": -np.array(layer["a"]) / layer["b"], "b": 1 / layer["b"]}, scores, 1e-300))


@dataclass(frozen=True)
class Choice:
    layer: Layer
    method: str
    fitted_on: np.ndarray
    tried: dict[str, float]
    """Each method's log loss on the held-out rows."""


def choose(rows: Rows, raw: np.ndarray, usable: np.ndarray, onset: datetime, prior: list[float] | None) -> Choice:
    """Choose the method, and how far back to fit it, on the last of `usable`; then fit it up to their end."""
    methods = MULTICLASS if raw.shape[1] > 1 else BINARY
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight[usable].mean()

    def data(at: np.ndarray) -> Labelled:
        return Labelled(raw[at], rows.label[at].astype(np.intp), weight[at], prior)

    held = splits.hold_out(rows, usable, onset, splits.GATE_SHARE, "to calibrate on")
    earlier = [(tail, data(tail)) for tail in splits.histories(rows, usable[: -len(held)], onset)]
    best: dict[str, tuple[float, np.ndarray, np.ndarray]] = {}
    for name, method in methods.items():
        for tail, labelled in earlier:
            try:
                loss = log_losses(shipped.calibrate(method(labelled), raw[held]), rows.label[held])
            except Undefined:
                continue
            if (mean := mean_and_variance(loss, weight[held])[0]) < best.get(name, (np.inf,))[0]:
                best[name] = mean, loss, tail
    # With nothing before the held-out rows to try methods on, they alone are used, for a method that is hard to
    # overfit.
    name, tail = "prior adjustment" if raw.shape[1] > 1 and prior and min(prior) > 0 else next(iter(methods)), held[:0]
    if best:
        name = list(best)[simplest([loss for _, loss, _ in best.values()], weight[held])]
        tail = best[name][2]
    # Rows from before the harm can win only by being many; when the held-out rows are all that came since, they stand
    # alone.
    recent = tail[rows.time[tail] >= np.datetime64(onset)]
    fitted_on = np.r_[tail if splits.enough(rows.label[recent]) else recent, held]
    return Choice(
        methods[name](data(fitted_on)) | {"method": name},
        name,
        fitted_on,
        {key: trial[0] for key, trial in best.items()},
    )
