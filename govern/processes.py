"""Start a server on loopback, wait until it answers, and stop it and its children afterwards."""

import ipaddress
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from govern.errors import ServiceError

PATIENCE = 180


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def free_port(wanted: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", wanted))
        except OSError:
            raise ServiceError(f"Port {wanted} is in use. Choose another with --port.") from None
        return int(probe.getsockname()[1])


def answers(url: str) -> bool:
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=2):
            return True
    except OSError as error:
        return isinstance(error, HTTPError) and error.code < 500


@contextmanager
def serving(
    name: str, command: Sequence[str], health: str, environment: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not answers(health):
            if process.poll() is not None or time.monotonic() > deadline:
                raise ServiceError(f"The {name} server did not start. Its log is {log}.")
            time.sleep(0.1)
        yield process
    finally:
        for how in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, how)
                process.wait(10)
