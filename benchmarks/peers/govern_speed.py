"""`govern.assess` on a workload, with the same command line and output as its peers."""

import json
import sys
import time

import evidently  # noqa: F401  govern loads it on first use, and imports are not timed

from govern import assess

folder, job = sys.argv[1], json.loads(sys.argv[2])

began = time.perf_counter()
found = assess(
    f"{folder}/predictions.parquet",
    "score",
    "label",
    outcomes=f"{folder}/outcomes.parquet",
    reference=f"{folder}/reference.parquet",
    id="id",
    time="ts",
    window="day",
    features=job["features"],
    by=job["subgroups"],
    threshold=job["threshold"],
)
work = time.perf_counter() - began

figures = [
    [each.value for each in found.measurements if each.metric == name and not each.subgroup] for name in job["shared"]
]
print(json.dumps({"work": work, "figures": figures}))
