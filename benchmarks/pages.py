"""How long the inventory takes to open on a real MLflow server, with 200 models of 100 windows each."""

import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

from benchmarks.common import print_table
from govern.cli import main as govern
from govern.config.project import load_project
from govern.ledger.tables import Base
from govern.pipeline.services import Desk
from govern.server.launch import local_ui

MODELS, WINDOWS = 200, 100


def command(*arguments: object) -> None:
    try:
        govern([str(each) for each in arguments])
    except SystemExit as ended:
        if ended.code not in (None, 0, 1, 4):
            raise


def copy(row: Base, **changed: object) -> Base:
    values = {column.name: getattr(row, column.name) for column in row.__table__.columns if column.name != "id"}
    return type(row)(**values | changed)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        command("init", scratch, "--scores-only")
        command("run", "--project", scratch, "--as-of", "2025-09-01", "--no-prefect")
        project = load_project(Path(scratch))
        # One real monitor's rows, copied.
        with Desk.of(project).ledger.write() as book:
            [state] = book.monitors()
            last, findings, versions, reigns = (
                book.windows(state.key)[-1],
                book.findings(),
                book.versions(),
                book.reigns(state.model),
            )
            for name in (f"model-{at}" for at in range(MODELS)):
                book.add(copy(state, key=f"{name}/m", model=name))
                for row in (*findings, *versions, *reigns):
                    book.add(copy(row, model=name, **({} if row in reigns else {"monitor": f"{name}/m"})))
                for start in (datetime(2024, 1, 1) + timedelta(weeks=at) for at in range(WINDOWS)):
                    measured = book.add(
                        copy(
                            last.measured,
                            monitor=f"{name}/m",
                            start=start,
                            end=start + timedelta(weeks=1),
                            fingerprint=str(start),
                        )
                    )
                    book.add(copy(last, monitor=f"{name}/m", measured_id=measured.id))
        with local_ui(project, 0) as (url, _):
            lines = []
            for name, path in {
                "Inventory": "",
                "A model's page": "model?monitor=model-7/m",
                "Its report": "report?monitor=model-7/m&version=1",
            }.items():
                times = []
                for _ in range(2):
                    began = time.perf_counter()
                    size = len(urlopen(f"{url}/govern/{path}").read())
                    times.append(f"{time.perf_counter() - began:.2f} s")
                lines.append((name, *times, f"{size / 1000:.0f} kB"))
    print_table(["Page", "First", "Again", "Size"], lines)


if __name__ == "__main__":
    main()
