"""The Compose stack: its file is accepted, and its services' own commands work together when run natively."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import requests
from ruamel.yaml import YAML
from servers import Postgres, until
from world import ROOT, World, need

from govern.processes import free_port, serving

SECRETS = {
    "POSTGRES_PASSWORD": Postgres.PASSWORD,
    **dict.fromkeys(
        ["MLFLOW_ADMIN_PASSWORD", "MLFLOW_SECRET_KEY", "PREFECT_PASSWORD"], "a-long-test-password-of-32-chars"
    ),
}


def compose(**variables):
    plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    command = ["docker", "compose"] if plugin else [need("docker-compose")]
    return subprocess.run(
        [*command, "-f", ROOT / "docker" / "compose.yaml", "config"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_compose_accepts_the_stack_only_with_passwords_and_keeps_ports_on_loopback():
    assert compose(GOVERN_PROJECT="/p").returncode != 0
    services = YAML(typ="safe").load(compose(GOVERN_PROJECT="/p", **SECRETS).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert set(services) == {"postgres", "mlflow", "prefect", "worker", "mail"}
    assert len(ports) == 2 and all("127.0.0.1" in str(port) for port in ports)


def test_the_services_commands_run_a_monitor_together(tmp_path, blank_store, postgres, monkeypatch):
    mlflow, prefect, mail = (str(free_port()) for _ in range(3))
    text = compose(GOVERN_PROJECT=str(tmp_path), **SECRETS).stdout
    native = {
        "postgres:5432": f"127.0.0.1:{postgres.port}",
        "mlflow:5000": "127.0.0.1:5000",
        "prefect:4200": "127.0.0.1:4200",
        "mail:1025": "127.0.0.1:1025",
    }
    native |= {"0.0.0.0": "127.0.0.1", "/opt/govern": str(ROOT / "docker"), " /data/": f" {tmp_path}/"}
    for inside, here in native.items():
        text = text.replace(inside, here)
    text = re.sub(
        r"(?<=[: \"'])(5000|4200|1025)\b", lambda port: {"5000": mlflow, "4200": prefect, "1025": mail}[port[0]], text
    )
    services = YAML(typ="safe").load(text)["services"]
    postgres.execute(
        postgres.url("postgres"),
        "CREATE DATABASE govern",
        *(ROOT / "docker" / "databases.sql").read_text().splitlines(),
    )
    world = World(tmp_path / "project", blank_store)
    world.configure(
        {"channels": {"all": {"email": "a@example.org", "smtp": "${SMTP_URL}", "from": "g@example.org"}}},
        schedule="0 0 1 1 *",
    )
    image = {
        "SCRIPTS": str(ROOT / "flows"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PREFECT_HOME": str(tmp_path / "home"),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    api, login = f"http://127.0.0.1:{prefect}/api", ("admin", SECRETS["PREFECT_PASSWORD"])
    health = {"mlflow": f"http://127.0.0.1:{mlflow}/health", "prefect": f"{api}/health"}
    monkeypatch.chdir(world.folder)
    with ExitStack() as stack:
        for name in ("prefect", "mlflow", "mail", "worker"):
            environment = (
                os.environ | image | {key: str(value) for key, value in services[name].get("environment", {}).items()}
            )
            stack.enter_context(
                serving(
                    name,
                    services[name]["command"],
                    health.get(name, health["mlflow"]),
                    environment,
                    tmp_path / f"{name}.log",
                )
            )
        for name, value in services["worker"]["environment"].items():
            if "PREFECT" not in name:
                monkeypatch.setenv(name, value)
        world.register().add(1, shift=1)
        assert {
            requests.get(f"http://127.0.0.1:{mlflow}/govern/").status_code,
            requests.post(f"{api}/flows/filter").status_code,
        } == {401}
        until(lambda: requests.post(f"{api}/deployments/filter", auth=login).json())
        [deployment] = requests.post(f"{api}/deployments/filter", auth=login).json()
        requests.post(f"{api}/deployments/{deployment['id']}/create_flow_run", json={}, auth=login).raise_for_status()
        until(lambda: "Breach: Calibrated" in (tmp_path / "mail.log").read_text())
        assert (
            "breach"
            in requests.get(f"http://127.0.0.1:{mlflow}/govern/", auth=("admin", SECRETS["MLFLOW_ADMIN_PASSWORD"])).text
        )
        assert world.version(1).tags["govern.status"] == "breach"
