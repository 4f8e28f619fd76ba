"""Weighted logistic regression with an offset and no hidden penalty, which scikit-learn does not offer."""

import numpy as np

from govern.metrics.evidence.sample import Undefined

BLOCK = 16_384
"""Rows that a step takes at a time, so that its arrays stay in the processor's cache."""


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
    penalty, reach = ridge * np.eye(len(terms)), np.maximum(terms.max(axis=1), -terms.min(axis=1))
    limit, last = 4.0, np.zeros(len(terms))
    for _ in range(200):
        slope, information = -ridge * beta, penalty.copy()
        for start_at in range(0, len(event), BLOCK):
            part = slice(start_at, start_at + BLOCK)
            block = terms[:, part]
            fitted = chance(np.dot(beta, block) if offset is None else np.dot(beta, block) + offset[part])
            weighted = block if weight is None else block * weight[part]
            slope += weighted @ (event[part] - fitted)
            information += [[line @ term for term in block] for line in weighted * (fitted - fitted * fitted)]
        try:
            step = np.linalg.solve(information, slope)
        except np.linalg.LinAlgError:
            break
        if not np.abs(step).max() < 1e100:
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
    bread = np.linalg.pinv((terms * (weight * noise)) @ terms.T).clip(-1e100, 1e100)
    meats = [(terms * (weight2 * spread)) @ terms.T for spread in (noise, (event - fitted) ** 2)]
    return np.max([np.diag(bread @ meat @ bread) for meat in meats], axis=0)
