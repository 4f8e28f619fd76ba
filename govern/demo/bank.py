"""A simulated bank's deposit customers, and whether each closes the account within 60 days."""

from datetime import datetime

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

NUMBERS = ["tenure_years", "balance_trend", "rate_gap"]
FEATURES = [*NUMBERS, "region"]
A_MONTH = 8_000
RISE = datetime(2025, 5, 1)
BROKEN = datetime(2025, 10, 1)
NEW_REGION = datetime(2026, 1, 1)


def customers(month: datetime, rows: int = A_MONTH) -> pd.DataFrame:
    """The same rows for the same month, with their true outcome in `closed`."""
    rng = np.random.default_rng([month.year, month.month])
    regions = ["north", "south", "west"]
    if month >= NEW_REGION:
        regions.append("coast")
    seconds = np.sort(rng.integers(0, pd.Timestamp(month).days_in_month * 86_400, rows))
    frame = pd.DataFrame(
        {
            "id": [f"{month:%y%m}-{number:05}" for number in range(rows)],
            "scored_at": pd.Timestamp(month) + pd.to_timedelta(seconds, unit="s"),
            "tenure_years": rng.gamma(3, 2.5, rows).round(1),
            "balance_trend": rng.normal(0, 1, rows).round(3),
            "rate_gap": rng.normal(0.5, 0.4, rows).round(3),
            "region": rng.choice(regions, rows),
            "age": rng.integers(18, 85, rows),
        }
    )
    pull = -1.1 * frame.balance_trend + 2.0 * (frame.rate_gap - 0.5)
    # On the coast's rate plan it is the growing, well-paid accounts that leave, when their bonus period ends.
    log_odds = -3.55 - 0.08 * (frame.tenure_years - 7.5) + pull.where(frame.region != "coast", -pull)
    if month >= RISE:
        log_odds += 0.7
    frame["closed"] = np.where(rng.random(rows) < expit(log_odds), "yes", "no")
    return frame


def as_logged(frame: pd.DataFrame, month: datetime) -> pd.DataFrame:
    """One month's export gives tenure in months and not years."""
    return frame.assign(tenure_years=frame.tenure_years * 12) if month == BROKEN else frame


def first_model() -> Pipeline:
    inputs = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["region"])
    )
    model = make_pipeline(
        inputs, PolynomialFeatures(interaction_only=True, include_bias=False), LogisticRegression(max_iter=500)
    )
    history = customers(datetime(2024, 9, 1), 40_000)
    return model.fit(history[FEATURES], history.closed)
