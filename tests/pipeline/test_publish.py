"""MLflow is kept to what the ledger says, whatever is deleted there."""

import shutil

import pytest
from world import RECALIBRATED

from govern.errors import ServiceError
from govern.integrations.registry import Registry


def names(world):
    return sorted(run.info.run_name for run in world.runs())


def purge(world, run_id):
    world.client.delete_run(run_id)
    world.client._tracking_client.store._hard_delete_run(run_id)
    shutil.rmtree(world.folder / ".govern" / "artifacts" / run_id, ignore_errors=True)


def each_run(remove):
    return lambda world: [remove(world, run.info.run_id) for run in world.runs()]


TIDYING = {
    "the runs": each_run(lambda world, run_id: world.client.delete_run(run_id)),
    "the runs, for good": each_run(purge),
    "the experiment": lambda world: world.client.delete_experiment(world.runs()[0].info.experiment_id),
    "the reports": lambda world: [path.unlink() for path in world.artifacts("report.html")],
    "the description": lambda world: world.client.update_model_version("churn", "1", "Mine"),
    "the tag": lambda world: world.client.set_model_version_tag("churn", "1", "govern.status", "pass"),
}


@pytest.mark.parametrize("what", TIDYING)
def test_the_next_run_mends_what_was_deleted(world, what):
    world.add(1).add(2, shift=1).run(2)
    before = names(world)
    TIDYING[what](world)
    assert (world.run(2).code, world.agreed(), names(world)) == (1, "breach", before)
    world.add(3, shift=1).run(3)
    [trend] = [run for run in world.runs() if run.info.run_name == "Version 1 over time"]
    assert [each.step for each in world.client.get_metric_history(trend.info.run_id, "roc_auc")] == [1, 2, 3]


def test_deleting_a_former_champion_holds_up_nothing(world):
    world.logging_versions().policy(RECALIBRATED, promotion="automatic", max_changed=1)
    world.add(1, 2, shift=0.9, edit=lambda rows: rows.assign(v=1)).run(2)
    world.client.delete_model_version("churn", "1")
    world.add(3, edit=lambda rows: rows.assign(v=2))
    result = world.add(2, shift=1.1, edit=lambda rows: rows.assign(v=1)).run(3)
    assert (result.code, result.statuses, world.agreed()) == (0, ["breach", "breach", "pass"], "pass")


def test_a_run_that_keeps_failing_never_says_that_it_has_finished(world, monkeypatch):
    def refuse(*arguments):
        raise ServiceError("MLflow refused.")

    world.add(1).run(1)
    monkeypatch.setattr(Registry, "log_files", refuse)
    assert [world.add(2).run(2).code for _ in range(3)] == [3] * 3
    assert ([kind for kind, _ in world.news()], world.version(1).tags["govern.status"]) == (["failure"], "unknown")
