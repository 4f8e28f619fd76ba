"""A run that dies anywhere is finished by the next one."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count

import pytest
from world import CALIBRATED, World

from govern.integrations.registry import Registry
from govern.ledger.store import Ledger
from govern.processes import free_port, serving


class Killed(BaseException):
    pass


@pytest.fixture
def make(tmp_path, blank_store, hook):
    numbers = count()

    def one(**top):
        world = (
            World(tmp_path / str(next(numbers)), blank_store)
            .configure({"channels": {"risk": {"slack": hook.url}}} | top)
            .register()
        )
        return (
            world.configure(subgroups=[])
            .policy(CALIBRATED | {"action": "recalibrate"}, promotion="automatic", max_changed=1)
            .add(1, shift=1.2)
        )

    return one


def test_killed_before_or_after_any_write_the_next_run_ends_the_same(make, hook, monkeypatch):
    """Every boundary between steps, and within them, is one side of a ledger transaction."""
    write, left, passed = Ledger.write, [0], []

    def tick():
        passed.append(1)
        left[0] -= 1
        if left[0] == 0:
            raise Killed

    @contextmanager
    def mortal(self):
        tick()
        with write(self) as book:
            yield book
        tick()

    monkeypatch.setattr(Ledger, "write", mortal)
    calm = make()
    calm.run(1)
    boundaries, expected, repeated = len(passed), calm.state(), 0
    assert boundaries >= 16 and calm.champion() == "2"
    for moment in range(1, boundaries + 1):
        world, left[0] = make(), moment
        hook.received.clear()
        with pytest.raises(Killed):
            world.run(1)
        world.run(1)
        assert world.state() == expected, moment
        assert len(hook.received) in (1, 2)
        repeated += len(hook.received) - 1
    assert repeated == 1  # the one kill between sending the alert and recording it


@pytest.mark.parametrize(
    "call",
    [
        "log_batch",
        "log_artifacts",
        "set_terminated",
        "finalize_logged_model",
        "set_logged_model_tags",
        "update_model_version",
    ],
)
def test_killed_in_the_middle_of_writing_to_mlflow(make, monkeypatch, call):
    calm, world = make(), make()
    calm.run(1)

    def die(*arguments, **keywords):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(type(world.client), call, die)
        world.run(1)
    world.run(1)
    assert world.state() == calm.state()


@pytest.mark.parametrize("shared", [False, True])
def test_two_runs_at_once_do_the_work_once_and_a_dead_runs_lock_frees_itself(make, hook, postgres, shared):
    calm, world = make(), make(**{"ledger": postgres.database()} if shared else {})
    hold = (
        "import sys, time; from govern.ledger.store import Ledger\nwith Ledger(sys.argv[1]).lock('churn/main'): "
        "print(flush=True); time.sleep(600)"
    )
    holder = subprocess.Popen(
        [sys.executable, "-c", hold, world.services.ledger.url.render_as_string(False)], stdout=subprocess.PIPE
    )
    holder.stdout.readline()
    runs = [
        subprocess.Popen(
            [sys.executable, "-m", "govern", "run", "--as-of", "2025-02-11", "--project", world.folder],
            stdout=subprocess.DEVNULL,
        )
        for _ in range(2)
    ]
    calm.run(1)
    assert [each.poll() for each in runs] == [None, None]
    os.kill(holder.pid, signal.SIGKILL)
    holder.communicate()
    assert [each.wait(300) for each in runs] == [4, 4]
    assert (world.state(), len(hook.received)) == (calm.state(), 2)


def without_the_failure(state):
    found, windows, unsent, news, runs, tags, aliases, _, verified = state
    findings = [{**each, "id": 0} for each in found["findings"] if each["kind"] != "failure"]
    return (
        found | {"findings": findings},
        windows,
        unsent,
        [each for each in news if each[0] not in ("failure", "closed")],
        runs,
        tags,
        aliases,
        verified,
    )


def test_the_database_goes_down_and_comes_back(make, postgres, monkeypatch):
    calm, world = make(), make(ledger=postgres.database())
    calm.run(1)
    register = Registry.register
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "register", lambda *arguments: (postgres.stop(), register(*arguments))[1])
        results = [world.run(1), world.run(1)]
    postgres.start()
    assert [each.code for each in results] == [3, 3] and postgres.PASSWORD not in results[1].text
    world.run(1)
    assert world.state() == calm.state()


def test_mlflow_goes_down_and_comes_back(make, hook, tmp_path, monkeypatch):
    calm, world, url = make(), make(), f"http://127.0.0.1:{free_port()}"
    calm.run(1)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--port",
        url[17:],
        "--workers",
        "1",
        "--backend-store-uri",
        world.services.registry.uri,
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.chdir(tmp_path)
    world.configure({"mlflow": url})
    with (
        serving("MLflow", command, f"{url}/health", environment, tmp_path / "log") as server,
        monkeypatch.context() as patch,
    ):
        describe = Registry.describe
        patch.setattr(
            Registry,
            "describe",
            lambda *arguments: (os.killpg(server.pid, signal.SIGKILL), time.sleep(0.5), describe(*arguments)),
        )
        assert world.run(1).code == 3
    assert "Breach: Calibrated" in str(hook.received[1]) and "Monitoring failed" in str(hook.received[1])
    with serving("MLflow", command, f"{url}/health", environment, tmp_path / "log"):
        world.run(1)
        assert without_the_failure(world.state()) == without_the_failure(calm.state())
