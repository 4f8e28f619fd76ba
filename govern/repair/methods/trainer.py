"""The team's own trainer: a Python function in a process of its own, or a Prefect deployment."""

import importlib
import inspect
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd

from govern.config.project import Repair
from govern.config.values import in_days
from govern.integrations.model_files import Saved
from govern.repair.packaging.model import CannotRepair
from govern.scratch import TRAINING, scratch_folder

OUTCOME, WEIGHT = "govern_outcome", "govern_weight"


def train(settings: Repair, project: Path, inputs: pd.DataFrame, outcome: Any, weight: Any) -> Any:
    """The rows pass through a file under the project, which is deleted afterwards."""
    (project / ".govern").mkdir(exist_ok=True)
    with scratch_folder(project / ".govern", TRAINING) as folder:
        inputs.assign(**{OUTCOME: outcome}, **({} if weight is None else {WEIGHT: weight})).to_parquet(
            folder / "rows.parquet"
        )
        estimator = _deployment(settings, folder) if settings.deployment else _function(settings, project, folder)
    if not hasattr(estimator, "predict_proba") or not hasattr(estimator, "classes_"):
        raise CannotRepair("the trainer returned no fitted classifier with predict_proba")
    return estimator


def _timed_out(settings: Repair) -> CannotRepair:
    seconds = settings.timeout.total_seconds()
    return CannotRepair(
        f"the trainer timed out after {f'{seconds:.0f} seconds' if seconds < 86_400 else in_days(settings.timeout)}"
    )


def _function(settings: Repair, project: Path, folder: Path) -> Any:
    # What it prints may quote rows, so it goes to a file beside the project and into no log or alert.
    log = project / ".govern" / "trainer.log"
    with log.open("wb") as output:
        command = [sys.executable, "-m", __name__, str(settings.trainer), str(folder)]
        process = subprocess.Popen(
            command, cwd=project, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
    try:
        process.wait(settings.timeout.total_seconds())
    except subprocess.TimeoutExpired:
        raise _timed_out(settings) from None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if process.returncode or not (folder / "model.pickle").exists():
        kind = (folder / "error").read_text() if (folder / "error").exists() else f"exit status {process.returncode}"
        raise CannotRepair(f"the trainer {settings.trainer} failed with {kind}; its output is in .govern/trainer.log")
    log.unlink()
    return cloudpickle.loads((folder / "model.pickle").read_bytes())


def _deployment(settings: Repair, folder: Path) -> Any:
    from prefect.client.orchestration import get_client
    from prefect.deployments import run_deployment
    from prefect.states import Cancelling

    parameters = {"rows": str(folder / "rows.parquet"), "output": str(folder / "model")}
    try:
        run = run_deployment(
            settings.deployment,
            parameters=parameters,
            timeout=settings.timeout.total_seconds(),
            poll_interval=1,
            as_subflow=False,
        )
        if not run.state.is_final():
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(run.id, Cancelling())
    except Exception as error:
        raise CannotRepair(f"the deployment {settings.deployment} could not be run ({type(error).__name__})") from None
    if not run.state.is_final():
        raise _timed_out(settings)
    if not run.state.is_completed() or not (folder / "model" / "MLmodel").exists():
        raise CannotRepair(f"the deployment {settings.deployment} ended as {run.state.name} and left no model")
    return Saved(folder / "model").load()


def _main(target: str, folder: Path) -> None:
    try:
        name, _, function = target.partition(":")
        module = importlib.import_module(name.removesuffix(".py").replace("/", "."))
        inputs, call = pd.read_parquet(folder / "rows.parquet"), getattr(module, function)
        outcome, weight = inputs.pop(OUTCOME), inputs.pop(WEIGHT) if WEIGHT in inputs else None
        if weight is not None and "sample_weight" not in inspect.signature(call).parameters:
            raise TypeError("the rows have weights, so the trainer must take sample_weight")
        estimator = call(inputs, outcome, **({} if weight is None else {"sample_weight": weight}))
        # Classes from the project's own files travel inside the model, since serving will not have those files.
        for each in list(sys.modules.values()):
            file = Path(getattr(each, "__file__", None) or "/")
            if file.is_relative_to(Path.cwd()) and "site-packages" not in file.parts and each.__name__ != "__main__":
                cloudpickle.register_pickle_by_value(each)
        (folder / "model.pickle").write_bytes(cloudpickle.dumps(estimator))
    except Exception as error:
        (folder / "error").write_text(type(error).__name__)
        raise


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
