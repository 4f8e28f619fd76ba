"""Chances of each class without outcomes: scores calibrated on the reference, and adjusted to a new prevalence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri, softmax

from govern.metrics.definitions.ranking import both_classes, quantile
from govern.metrics.evidence.sample import Sample, Undefined
from govern.metrics.stats import logistic

KNOTS = (0, 1, 3, 6)
CLIP = 1e-6


@dataclass(frozen=True, eq=False)
class Calibration:
    """A broken line from a score (a probability's log odds, or a rank itself) to the log odds of an event."""

    x: np.ndarray
    y: np.ndarray
    probabilities: bool

    def __call__(self, score: np.ndarray) -> np.ndarray:
        position = logit(np.clip(score, CLIP, 1 - CLIP)) if self.probabilities else score
        return logistic.chance(np.interp(position, self.x, self.y))


def calibrate(sample: Sample, probabilities: bool) -> Calibration:
    """The scores as they are, or a logistic spline with up to six knots: whichever has the best AIC."""
    both_classes(sample)
    rows = sample.known
    weight = rows.weight * rows.effective / rows.total
    if probabilities:
        x, position = np.array([logit(CLIP), -logit(CLIP)]), logit(np.clip(rows.score, CLIP, 1 - CLIP))
    else:
        x, level = np.unique(rows.score, return_inverse=True)
        share = np.bincount(level, weight) / weight.sum()
        position = ndtri(np.clip(np.cumsum(share) - share / 2, CLIP, 1 - CLIP))[level]
    fits = []

    def deviance(log_odds: np.ndarray) -> float:
        return 2 * float(weight @ np.logaddexp(0, np.where(rows.event, -log_odds, log_odds)))

    def terms(at: np.ndarray, knots: np.ndarray) -> np.ndarray:
        return np.array([np.ones(len(at)), at, *(np.maximum(at - knot, 0) for knot in knots)])

    if probabilities:
        fits.append((deviance(position), Calibration(x, x, True)))
    # Knots go where the events are, since that is where the curve can be learned.
    rarer = min(sample.events, sample.others, key=lambda side: side.total)
    for count in (count for count in KNOTS if not count or rarer.effective >= 20 * count):
        scores = [quantile(rarer, share) for share in np.arange(1, count + 1) / (count + 1)]
        knots = np.unique(np.interp(scores, rows.score, position))
        try:
            beta = logistic.fit(terms(position, knots), rows.event, weight, ridge=0.01)
        except Undefined:
            continue
        nodes = np.unique(np.r_[x, knots]) if probabilities else np.interp(x, rows.score, position)
        calibration = Calibration(nodes if probabilities else x, beta @ terms(nodes, knots), probabilities)
        fits.append((deviance(beta @ terms(position, knots)) + 2 * len(beta), calibration))
    if not fits:
        raise Undefined("the reference's scores cannot be calibrated")
    return min(fits, key=lambda fit: fit[0])[1]


def chances(calibrations: tuple[Calibration, ...], scores: np.ndarray) -> np.ndarray:
    """A column for each class, from a column for each score."""
    chance = np.array([calibration(score) for calibration, score in zip(calibrations, scores.T, strict=True)]).T
    return np.hstack([1 - chance, chance]) if chance.shape[1] == 1 else chance / chance.sum(axis=1, keepdims=True)


def adjusted(chance: np.ndarray, prior: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """Bayes' rule, when only the classes' shares have changed."""
    moved = chance * (prevalence / prior)
    return np.asarray(moved / moved.sum(axis=1, keepdims=True))


def em_prevalence(chance: np.ndarray, weight: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fixed point of EM (Saerens, Latinne and Decaestecker, 2002), and each share's variance for one row.

    That point is the maximum of the likelihood, which L-BFGS reaches in tens of steps where EM takes thousands.
    """
    from scipy.optimize import minimize

    likelihood, share = chance / prior, weight / weight.sum()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        prevalence = softmax(point)
        mixed = likelihood @ prevalence
        return -float(share @ np.log(mixed)), prevalence * (1 - (share / mixed) @ likelihood)

    fixed_point = softmax(
        minimize(
            loss,
            np.log(prior),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-30, 30)] * len(prior),
            options={"ftol": 1e-15, "gtol": 1e-10},
        ).x
    )
    slopes = (likelihood[:, 1:] - likelihood[:, :1]) / (likelihood @ fixed_point)[:, None]
    covariance = np.linalg.inv((slopes.T * share) @ slopes + 1e-12 * np.eye(len(prior) - 1))
    return fixed_point, np.r_[covariance.sum(), np.diag(covariance)]
