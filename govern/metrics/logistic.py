"""Weighted logistic regression with an offset and no hidden penalty, which scikit-learn does not offer."""

import numpy as np

from govern.metrics.sample import Undefined


def chance(log_odds: np.ndarray) -> np.ndarray:
    # NumPy's vectorised exp makes this several times as fast as scipy.special.expit.
    odds_against = np.negative(log_odds)
    np.exp(np.minimum(odds_against, 700, out=odds_against), out=odds_against)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def fit(
    terms: np.ndarray,
    event: np.ndarray,
    weight: np.ndarray | None,
    offset: np.ndarray | None = None,
    start: np.ndarray | None = None,
    ridge: float = 0.0,
) -> np.ndarray:
    """Newton's method. `terms` has a line for each coefficient; `ridge` pulls the coefficients towards zero."""
    beta = np.zeros(len(terms)) if start is None else start
    weighted = terms if weight is None else terms * weight
    observed, penalty = weighted @ event, ridge * np.eye(len(terms))
    reach = np.maximum(terms.max(axis=1), -terms.min(axis=1))
    limit, last = 4.0, np.zeros(len(terms))
    for _ in range(200):
        fitted = chance(beta @ terms if offset is None else beta @ terms + offset)
        slope = observed - weighted @ fitted - ridge * beta
        fitted *= 1 - fitted
        curved = weighted * fitted
        information = np.array([[line @ term for term in terms] for line in curved]) + penalty
        try:
            step = np.linalg.solve(information, slope)
        except np.linalg.LinAlgError:
            break
        # Convergence is quadratic, so after a step this small the error is near 1e-10.
        if np.abs(step).max() < 1e-5:
            return np.asarray(beta + step)
        # Far from the answer Newton overshoots: limit how far a step moves the log odds, more so after a reversal.
        limit = limit / 2 if slope @ last < 0 else limit * 1.5
        last = step * min(1.0, limit / float(np.abs(step) @ reach))
        beta = beta + last
    raise Undefined("the fit does not converge")


def covariance(
    terms: np.ndarray, fitted: np.ndarray, event: np.ndarray, weight: np.ndarray, weight2: np.ndarray
) -> np.ndarray:
    """Each coefficient's variance: the larger of the model's own and the sandwich estimate."""
    noise = fitted * (1 - fitted)
    bread = np.linalg.pinv((terms * (weight * noise)) @ terms.T)
    meats = [(terms * (weight2 * spread)) @ terms.T for spread in (noise, (event - fitted) ** 2)]
    return np.max([np.diag(bread @ meat @ bread) for meat in meats], axis=0)
