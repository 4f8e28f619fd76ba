"""A small simulated log, so that a new project can be checked and backtested at once."""

import math
import random
from datetime import date, timedelta

MONTHS = 6
ROWS = 1_000


def simulated_files() -> dict[str, str]:
    """By file name. From the fifth month, events are more common than the scores say."""
    rng = random.Random(0)
    start = date(2025, 1, 1)

    def row(shift: float) -> tuple[str, int]:
        income = rng.gauss(0, 1)
        region = rng.choice(["north", "south"])
        score = 1 / (1 + math.exp(2 + 1.2 * income))
        risk = 1 / (1 + math.exp(2 + 1.2 * income - shift))
        return f"{score:.4f},{income:.2f},{region}", int(rng.random() < risk)

    predictions = ["id,scored_at,score,income,region"]
    outcomes = ["id,outcome"]
    for at in range(MONTHS * ROWS):
        day = at * 181 // (MONTHS * ROWS)
        scored, outcome = row(shift=0.9 if day >= 120 else 0)
        predictions.append(f"{at},{start + timedelta(day)},{scored}")
        outcomes.append(f"{at},{outcome}")

    reference = ["score,income,region,outcome"]
    for _ in range(3 * ROWS):
        scored, outcome = row(shift=0)
        reference.append(f"{scored},{outcome}")

    tables = {"predictions": predictions, "outcomes": outcomes, "reference": reference}
    return {f"simulated/{name}.csv": "\n".join(lines) + "\n" for name, lines in tables.items()}
