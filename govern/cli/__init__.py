"""The command line: parse, call, show. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys

from govern.cli import assess, audit, decisions, monitoring, projects, review  # noqa: F401
from govern.cli.common import app, complain
from govern.errors import explained


def main(arguments: list[str] | None = None) -> None:
    # As an exception, a polite kill also stops the servers that a command started.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    # What libraries load never dies, yet by default the collector walks it over and over, and again at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="govern")
    except Exception as raised:
        error = explained(raised)
        complain(str(error))
        sys.exit(error.exit_status)
