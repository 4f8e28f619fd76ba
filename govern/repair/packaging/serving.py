"""The serving code, under the top-level name that it has inside a repaired model."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("shipped") / "govern_serving_1.py"


def _load() -> Any:
    if FILE.stem not in sys.modules:
        spec = importlib.util.spec_from_file_location(FILE.stem, FILE)
        assert spec and spec.loader
        sys.modules[FILE.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[FILE.stem])
    return sys.modules[FILE.stem]


shipped = _load()
