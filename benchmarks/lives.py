"""Random lives of a model on simulated data, through the tests' state machine. It stops at the first false view.

Charts and Evidently's snapshots are left out, since nothing here checks them and they take nearly half the time.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from benchmarks.common import HERE, print_table
from govern.integrations.registry import Registry
from govern.report.pages import SectionReport

sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from lives import STEPS, life

FOR_EACH_SEED = 10


def live(blank_store: Path, steps: int, number: int) -> Counter:
    STEPS.clear()
    chosen = settings(
        max_examples=FOR_EACH_SEED,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with (
        patch.multiple(SectionReport, final=None, latest=None, trends=[], data_trends=[]),
        patch("govern.report.charts.reliability", return_value={"title": "", "caption": "", "svg": ""}),
        patch("govern.pipeline.publish.runs._write_snapshot"),
    ):
        run_state_machine_as_test(seed(number)(life(blank_store)), settings=chosen)
    return Counter(STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=500)
    parser.add_argument("--steps", type=int, default=8, help="At most, after the first two months.")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    total = Counter()
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool() as pool:
        Registry(f"sqlite:///{scratch}/blank.db").client.search_registered_models()
        work, seeds = partial(live, Path(scratch, "blank.db"), arguments.steps), itertools.count(arguments.seed)
        # In rounds, since a worker that is told to stop in the middle of a life takes that for a failed command.
        while (left := arguments.lives - total["lives"]) > 0:
            for counts in pool.imap_unordered(work, itertools.islice(seeds, math.ceil(left / FOR_EACH_SEED))):
                total += counts
                print(f"{total['lives']} lives have held.", file=sys.stderr, flush=True)
    print_table(["What", "Times"], sorted(total.items()))


if __name__ == "__main__":
    main()
