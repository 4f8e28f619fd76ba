"""A small simulated log, so that a new project can be checked and backtested at once."""

import math
import random
from datetime import date, timedelta

MONTHS, ROWS = 6, 1_000


def simulated_files() -> dict[str, str]:
    """By file name. From the fifth month, events are more common than the scores say."""
    rng, start = random.Random(0), date(2025, 1, 1)

    def row(shift: float) -> tuple[str, int]:
        income, region = rng.gauss(0, 1), rng.choice(["north", "south"])
        score, risk = (1 / (1 + math.exp(2 + 1.2 * income - more)) for more in (0, shift))
        return f"{score:.4f},{income:.2f},{region}", int(rng.random() < risk)

    days = [at * 181 // (MONTHS * ROWS) for at in range(MONTHS * ROWS)]
    live, reference = [row(0.9 * (day >= 120)) for day in days], [row(0) for _ in range(3 * ROWS)]
    tables = {
        "predictions": [
            "id,scored_at,score,income,region",
            *(f"{at},{start + timedelta(day)},{live[at][0]}" for at, day in enumerate(days)),
        ],
        "outcomes": ["id,outcome", *(f"{at},{outcome}" for at, (_, outcome) in enumerate(live))],
        "reference": ["score,income,region,outcome", *(f"{scored},{outcome}" for scored, outcome in reference)],
    }
    return {f"simulated/{name}.csv": "\n".join(lines) + "\n" for name, lines in tables.items()}
