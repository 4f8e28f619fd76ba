"""Model governance for classifiers on MLflow, Prefect, Great Expectations and Evidently."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from govern.assessment import Assessment, assess
    from govern.errors import InputError

# The libraries read these when they are imported, and so do the servers that govern starts.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

__all__ = ["Assessment", "InputError", "assess"]


def __getattr__(name: str) -> object:
    """`import govern` stays quick: the measuring code loads when it is first asked for."""
    if name not in __all__:
        raise AttributeError(f"module 'govern' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module("govern.assessment"), name)
