"""govern and its peers side by side on the simulated workload. Stops if the figures they share disagree."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.common import HERE, nannyml_python, print_table
from benchmarks.projects import project, run, timed

JOB = {
    "features": workload.FEATURES,
    "subgroups": workload.SUBGROUPS,
    "threshold": workload.THRESHOLD,
    "shared": ["roc_auc", "precision", "recall"],
}
EVIDENTLY_UP_TO = 1_000_000


def compare(rows: int, scratch: Path) -> None:
    data = scratch / "data"
    timed(sys.executable, "-m", "benchmarks.workload", data, rows)
    tools = {"govern.assess": (sys.executable, "govern"), "NannyML": (nannyml_python(), "nannyml")}
    if rows <= EVIDENTLY_UP_TO:
        tools["Evidently with Fairlearn"] = sys.executable, "evidently"
    lines, ours = [], None
    for name, (python, script) in tools.items():
        process = timed(python, HERE / "peers" / f"{script}_speed.py", data, json.dumps(JOB))
        found = json.loads(process.output.splitlines()[-1])
        ours = ours or found
        np.testing.assert_allclose(found["figures"], ours["figures"], rtol=1e-9, err_msg=name)
        lines.append((name, f"{found['work']:.1f} s", f"{found['work'] / ours['work']:.1f}x", process))
    lines.append(("govern run", "", "", whole := run(project(scratch / "project", data), 10)))
    print_table(
        [f"{rows:,} rows", "Work", "Against assess", "Process", "Against run", "Memory", "Against run"],
        [
            (
                *start,
                f"{each.seconds:.1f} s",
                f"{each.seconds / whole.seconds:.1f}x",
                f"{each.gigabytes:.2f} GB",
                f"{each.gigabytes / whole.gigabytes:.1f}x",
            )
            for *start, each in lines
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    for rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as scratch:
            compare(rows, Path(scratch))


if __name__ == "__main__":
    main()
