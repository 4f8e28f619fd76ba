"""The main job as a Prefect flow. Its parameters are names and paths, never rows or secrets."""

from govern.flows.monitor import govern_run, run_flow

__all__ = ["govern_run", "run_flow"]
