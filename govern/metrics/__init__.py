"""Numbers from arrays. Importing the package registers every metric."""

from govern.metrics import calibration, decisions, drift, facts, measure, money, ranking

__all__ = ["calibration", "decisions", "drift", "facts", "measure", "money", "ranking"]
