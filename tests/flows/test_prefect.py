"""The flow on a real Prefect server: by hand, on a schedule, on Dask, and with a deployment as the trainer."""

import os
import re
import signal
import subprocess
import sys

import pytest
import requests
from distributed import Client, LocalCluster
from servers import until
from world import CALIBRATED, RANKS, ROOT, World

from govern.flows.local import local_prefect
from govern.processes import free_port


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    with local_prefect(tmp_path_factory.mktemp("server")) as url:
        yield f"{url}/api"


def start(world, api, *arguments):
    command = [sys.executable, "-m", "govern", *arguments, "--project", world.folder]
    return subprocess.Popen(
        command,
        env=os.environ | {"PREFECT_API_URL": api},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=world.folder,
    )


def listed(api, kind):
    return requests.post(f"{api}/{kind}/filter", json={}).json()


TRAINING = """
import mlflow, pandas as pd, prefect
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

@prefect.flow
def training(rows: str, output: str):
    rows = pd.read_parquet(rows)
    outcome = rows.pop("govern_outcome")
    model = make_pipeline(make_column_transformer(("passthrough", ["x1", "x2"])), LogisticRegression())
    mlflow.sklearn.save_model(model.fit(rows, outcome), output, pip_requirements=[], serialization_format="cloudpickle")

if __name__ == "__main__":
    training.serve("own")
"""


def test_run_goes_through_the_flow_which_holds_no_secret_and_can_train_by_deployment(wired, prefect, hook):
    (wired.folder / "own.py").write_text(TRAINING)
    wired.configure(repair={"deployment": "training/own"}).policy(RANKS | {"action": "retrain"}).add(1, 2, flip=True)
    environment = os.environ | {"PREFECT_API_URL": prefect, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    trainer = subprocess.Popen(
        [sys.executable, "own.py"],
        cwd=wired.folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        until(lambda: listed(prefect, "deployments"))
        run = start(wired, prefect, "run", "--as-of", "2025-03-11")
        assert "the team's trainer" in " ".join(run.communicate()[0].split())
    finally:
        trainer.send_signal(signal.SIGINT)
        trainer.wait(60)
    assert (run.returncode, wired.versions(), len(hook.received)) == (1, ["1", "2"], 1)
    until(
        lambda: (
            {"pull main", "measure_window main Feb 2025", "deliver"}
            <= {each["name"] for each in listed(prefect, "task_runs")}
        )
    )
    assert "| main | breach | 2 |" in listed(prefect, "artifacts")[0]["data"]
    assert "SECRET-PATH" not in str([listed(prefect, kind) for kind in ("flow_runs", "task_runs", "logs", "artifacts")])


def test_a_dask_scheduler_gives_the_single_process_results_though_a_worker_is_killed(
    tmp_path, blank_store, prefect, postgres
):
    alone, spread = (
        World(tmp_path / name, blank_store)
        .register()
        .policy(CALIBRATED | {"action": "recalibrate"})
        .add(1, 2, 3)
        .add(4, 5, 6, shift=1)
        for name in ("alone", "spread")
    )
    expected = alone.run(6).monitor
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        spread.configure({"dask": cluster.scheduler_address, "ledger": postgres.database()})
        pids = client.run(os.getpid)
        run = start(spread, prefect, "run", "--as-of", "2025-07-11")

        def measuring():
            return [worker for worker, keys in client.processing().items() if "measure_window" in str(keys)]

        until(lambda: run.poll() is not None or len(measuring()) == 2)
        assert run.poll() is None, run.communicate()[0]
        os.kill(pids[measuring()[0]], signal.SIGKILL)
        output = run.communicate(timeout=400)[0]
    assert run.returncode == 1, output
    found = spread.configure({"dask": None}).run(6).monitor
    assert [each["measurements"] for each in found["windows"]] == [each["measurements"] for each in expected["windows"]]
    assert spread.state() == alone.state()


def test_serve_starts_a_server_and_the_schedule_fires(world):
    world.configure(schedule="* * * * *").add(1)
    served = start(world, "", "serve", "--port", str(port := free_port()))
    try:
        until(lambda: served.poll() is not None or "govern.status" in world.version(1).tags)
        [deployment] = listed(f"http://127.0.0.1:{port}/api", "deployments")
    finally:
        served.send_signal(signal.SIGINT)
        output = served.communicate(timeout=90)[0]
    assert (deployment["name"], deployment["parameters"]["monitor"]) == ("churn-main", "main")
    assert re.search(r"Serving govern/churn-main", output) and len(world.window_runs()) == 1
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://127.0.0.1:{port}/api/health")


def test_the_deployment_file_is_accepted(prefect, tmp_path):
    environment = os.environ | {"PREFECT_API_URL": prefect}
    for command in (
        ["work-pool", "create", "govern", "--type", "process"],
        ["deploy", "--all", "--prefect-file", ROOT / "flows" / "prefect.yaml"],
    ):
        subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", *command], env=environment, cwd=tmp_path, check=True
        )
    [found] = [each for each in listed(prefect, "deployments") if each["name"] == "my-model"]
    assert found["parameters"] == {"project": "/project", "monitor": "my-model"} and found["work_pool_name"] == "govern"
