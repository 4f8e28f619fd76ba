"""What the benchmarks share."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from govern.data.rows import Rows

HERE = Path(__file__).parent
DATA = Path(os.environ.get("GOVERN_PUBLIC_DATA", HERE.parents[1] / "shared" / "data"))
PEER_PACKAGES = ["nannyml==0.13.1", "statsmodels", "pandas<2.3", "numpy<2.1", "scikit-learn==1.6.1", "pyarrow"]
os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"


def nannyml_python() -> Path:
    """NannyML needs older libraries than govern, so it gets an environment of its own."""
    folder = HERE.parent / ".venv-nannyml"
    if not (folder / ".ready").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *PEER_PACKAGES], check=True)
        (folder / ".ready").touch()
    return folder / "bin" / "python"


def rows_of(scores: np.ndarray, label: np.ndarray, roles: dict[str, Any] | None = None, **columns: Any) -> Rows:
    """Simulated rows, without the trip through a file."""
    scores = scores.reshape(len(label), -1)
    named = {f"score{at}": column for at, column in enumerate(scores.T)} | {"label": label.astype(np.int8)}
    return Rows(pa.table(named | (roles or {})), pa.table(columns), tuple(map(str, range(max(scores.shape[1], 2)))))


def in_parallel(function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        return pool.map(function, jobs, chunksize=1)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
