"""Start MLflow with the plugin on a project's store, on loopback."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from govern.config.project import Project
from govern.processes import free_port, serving


@contextmanager
def local_ui(project: Project, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    url = f"http://127.0.0.1:{free_port(port)}"
    project.state.mkdir(exist_ok=True)
    # The store's URL may hold a password, so it goes in the environment and not on the command line.
    environment = {
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": project.mlflow_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        url.rpartition(":")[2],
        "--workers",
        "1",
    ]
    environment["GOVERN_LEDGER"] = project.ledger_url
    command += ["--app-name", "govern", "--artifacts-destination", str(project.state / "artifacts")]
    with serving("MLflow", command, f"{url}/health", environment, project.state / "ui.log") as process:
        yield url, process
