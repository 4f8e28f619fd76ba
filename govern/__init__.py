"""Model governance for classifiers on MLflow, Prefect, Great Expectations and Evidently."""

import os

# The libraries read these when they are imported, and so do the servers that govern starts.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
