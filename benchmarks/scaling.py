"""How `govern run` grows with its input and with its history, and how fast the short commands are."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import workload
from benchmarks.common import print_table
from benchmarks.projects import Timed, govern, project, run
from govern.config.starters import starters


def daily(
    scratch: Path, days: int, rows: int, edit: Callable = lambda rows: rows, **settings: object
) -> tuple[Path, Path]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for day in range(days):
        workload.write_day(folder / "data", day, rows, edit)
    return project(folder / "project", folder / "data", **settings), folder / "data"


def first_run(
    scratch: Path, days: int = 10, rows: int = 20_000, groups: int = 10, features: int = 20, monitors: int = 1
) -> Timed:
    names = [f"f{at}" for at in range(features)]

    def edit(frame: pd.DataFrame) -> pd.DataFrame:
        rng = np.random.default_rng(len(frame) + frame.id[0])
        more = pd.DataFrame(rng.standard_normal((len(frame), features)), columns=names)
        return pd.concat([frame[["id", "ts", "score", "label"]], more], axis=1).assign(
            group=rng.integers(0, groups, len(frame)).astype(str)
        )

    return run(daily(scratch, days, rows, edit, features=names, subgroups=["group"], monitors=monitors)[0], days)


def tenfold(scratch: Path) -> None:
    base, lines = first_run(scratch), []
    for name, changed in {
        "10 windows of 20,000 rows, 10 subgroups, 20 features": None,
        "10x rows": {"rows": 200_000},
        "10x windows": {"days": 100},
        "10x subgroups": {"groups": 100},
        "10x features": {"features": 200},
        "10x monitors": {"monitors": 10},
    }.items():
        found = first_run(scratch, **changed) if changed else base
        lines.append(
            (name, f"{found.seconds:.1f} s", f"{found.seconds / base.seconds:.1f}x", f"{found.gigabytes:.2f} GB")
        )
    print_table(["First run", "Time", "Against the first line", "Memory"], lines)


def history(scratch: Path, rows: int = 5_000) -> None:
    lines = []
    for days in (10, 365):
        folder, data = daily(scratch, days, rows)
        first, again = run(folder, days), run(folder, days)
        workload.write_day(data, days, rows)
        found = first, again, run(folder, days + 1), govern("status", "--project", folder)
        lines.append((f"{days} daily files", *(f"{each.seconds:.1f} s" for each in found)))
    print_table(["History", "First run", "Nothing new", "One new file", "status"], lines)
    short = {"--help": govern("--help"), "check of a policy": govern("check", starters("policies") / "baseline.yaml")}
    print_table(["Command", "Time"], [(name, f"{each.seconds:.2f} s") for name, each in short.items()])


def large(scratch: Path) -> None:
    found = run(daily(scratch, 100, 1_000_000)[0], 100)
    print_table(["100M rows in 100 windows", "Memory"], [(f"{found.seconds:.0f} s", f"{found.gigabytes:.2f} GB")])


def main() -> None:
    parts = {part.__name__: part for part in (tenfold, history, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
