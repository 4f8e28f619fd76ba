"""Numbers from arrays. Importing the package registers every metric."""

from govern.metrics.definitions import calibration, decisions, drift, facts  # isort: skip
from govern.metrics import measure
from govern.metrics.definitions import money, ranking

__all__ = ["calibration", "decisions", "drift", "facts", "measure", "money", "ranking"]
