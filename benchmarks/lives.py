"""Random lives of a model on simulated data, through the tests' state machine. It stops at the first false view."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from benchmarks.common import HERE, in_parallel, print_table
from govern.integrations.registry import Registry

sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from lives import STEPS, life

AT_A_TIME = 20


def live(job: tuple[int, int]) -> Counter:
    number, steps = job
    STEPS.clear()
    with tempfile.TemporaryDirectory() as scratch:
        Registry(f"sqlite:///{scratch}/blank.db").client.search_registered_models()
        chosen = settings(
            max_examples=AT_A_TIME,
            stateful_step_count=steps,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(number)(life(Path(scratch, "blank.db"))), settings=chosen)
    print(f"Seed {number} held.", file=sys.stderr, flush=True)
    return Counter(STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=500)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    jobs = [(arguments.seed + at, arguments.steps) for at in range(-(-arguments.lives // AT_A_TIME))]
    print_table(["What", "Times"], sorted(sum(in_parallel(live, jobs), Counter()).items()))


if __name__ == "__main__":
    main()
