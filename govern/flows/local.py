"""A private Prefect server, for when none is configured."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from govern.processes import free_port, serving


@contextmanager
def local_prefect(home: Path, port: int | None = None) -> Iterator[str]:
    """Prefect's own temporary server can miss its start-up limit and outlive its parent, so this starts a real one."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    url = f"http://127.0.0.1:{free_port(port or 0)}"
    home.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    command = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        url.rpartition(":")[2],
    ]
    with (
        serving("Prefect", command, f"{url}/api/health", environment, home / "server.log"),
        temporary_settings({PREFECT_API_URL: f"{url}/api"}),
    ):
        try:
            yield url
        finally:
            # At exit these would go on trying, for over a minute, to reach a server that has stopped.
            APILogWorker.drain_all()
            EventsWorker.drain_all()
