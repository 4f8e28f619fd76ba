"""SIGKILL at random moments of a run that breaches, repairs, promotes and alerts. The next run must end in the state
of an undisturbed one."""

import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import HERE, print_table

sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from servers import Hook
from world import CALIBRATED, World

from govern.integrations.registry import Registry

KILLS = 50
# Libraries are loaded once, so that the kills fall in the work and not in the imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "world",
        "govern.pipeline.run",
        "govern.evidently",
        "govern.repair.build",
        "govern.report.pages",
        "mlflow.store.tracking.sqlalchemy_store",
    ]
)


def victim(world: World, started: object) -> None:
    started.set()
    world.run(1)


def run_for(world: World, seconds: float | None) -> tuple[float, bool]:
    """How long the run lived, and whether it was killed."""
    process = PROCESSES.Process(target=victim, args=(world, started := PROCESSES.Event()))
    process.start()
    started.wait()
    began = time.perf_counter()
    process.join(seconds)
    process.kill()
    process.join()
    return time.perf_counter() - began, process.exitcode < 0


def main() -> None:
    hook, rng = Hook(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        Registry(f"sqlite:///{scratch}/blank.db").client.search_registered_models()

        def fresh() -> World:
            world = World(Path(tempfile.mkdtemp(dir=scratch)), Path(scratch, "blank.db"))
            world.configure({"channels": {"risk": {"slack": hook.url}}}).register()
            hook.received.clear()
            return world.policy(CALIBRATED | {"action": "recalibrate"}, promotion="automatic").add(1, shift=1.2)

        whole, _ = run_for(calm := fresh(), None)
        expected, kills = calm.state(), []
        while len(kills) < KILLS:
            if not run_for(world := fresh(), rng.uniform(0, whole))[1]:
                continue
            unrecorded = bool(hook.received and world.undelivered())
            world.run(1)
            kills.append(
                (
                    world.state() == expected,
                    not hook.received,
                    len(hook.received) > 1,
                    len(hook.received) > 1 + unrecorded,
                )
            )
    header = ["Kills", "Same final state", "Alerts lost", "Alerts repeated", "Repeated though recorded"]
    print_table(header, [(KILLS, *map(sum, zip(*kills, strict=True)))])


if __name__ == "__main__":
    main()
