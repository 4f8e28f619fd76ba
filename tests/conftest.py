import os
import shutil
from datetime import UTC, datetime

import pandas as pd
import pytest
import time_machine
from hypothesis import HealthCheck, settings
from servers import Hook, Mailbox, Postgres
from world import World, need

from govern.integrations.registry import Registry

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
for name in ("MLFLOW_TRACKING_URI", "GOVERN_DEBUG", "GOVERN_LEDGER"):
    os.environ.pop(name, None)
os.environ["PREFECT_API_URL"] = ""


@pytest.fixture(scope="session", autouse=True)
def prefect_home(tmp_path_factory):
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


@pytest.fixture(scope="session")
def blank_store(tmp_path_factory):
    """MLflow takes seconds to create its tables, so they are made once and copied."""
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    Registry(f"sqlite:///{path}").client.search_registered_models()
    return path


@pytest.fixture
def bare(tmp_path, blank_store):
    """A project whose model is not registered yet."""
    return World(tmp_path / "project", blank_store)


@pytest.fixture
def world(bare):
    return bare.register()


@pytest.fixture
def today():
    """Sets the machine's clock, as this process sees it."""
    with time_machine.travel(datetime(2025, 1, 1, tzinfo=UTC)) as clock:
        yield lambda moment: clock.move_to(pd.Timestamp(moment, tz="UTC").to_pydatetime())


@pytest.fixture
def hook():
    server = Hook()
    yield server
    server.stop()


@pytest.fixture
def mailbox():
    server = Mailbox()
    yield server
    server.stop()


@pytest.fixture
def wired(world, hook, mailbox, monkeypatch):
    """A project whose alerts go to the hook and the mailbox."""
    monkeypatch.setenv("HOOK", hook.url)
    email = {"email": ["a@example.org", "b@example.org"], "smtp": mailbox.url, "from": "govern@example.org"}
    return world.configure({"channels": {"risk": {"slack": "${HOOK}"}, "owners": email}})


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = need("chromium")
    with sync_playwright() as playwright:
        found = playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-quic"]
        )
        yield found
        found.close()


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.stop()
    shutil.rmtree(server.folder)
