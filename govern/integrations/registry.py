"""An MLflow server or store, as govern uses it."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from govern.errors import GovernError, InputError, ServiceError, redact, suggest

CHAMPION, CHALLENGER = "champion", "challenger"
KEY = "govern.key"
"""The tag by which work that was cut short is found again, and not done twice."""
LOCAL_UI = "http://127.0.0.1:5000"


@dataclass(frozen=True)
class Run:
    key: str
    name: str
    tags: Mapping[str, str]
    metrics: Mapping[str, float] = field(default_factory=dict)
    step: int = 0
    at: datetime | None = None


@dataclass(frozen=True)
class Registry:
    uri: str = field(repr=False)
    ui: str | None = None
    models_uri: str | None = field(default=None, repr=False)
    """Where the model registry is, if not with the runs."""

    @property
    def file(self) -> Path | None:
        return Path(self.uri.removeprefix("sqlite:///")) if self.uri.startswith("sqlite:///") else None

    @property
    def remote(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @cached_property
    def client(self) -> Any:
        # By default MLflow waits four minutes for a server that is down. The next run retries anyway.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        return MlflowClient(self.uri, self.models_uri or self.uri)

    @contextmanager
    def _calls(self) -> Iterator[Any]:
        try:
            yield self.client
        except GovernError:
            raise
        except Exception as error:
            cause = redact(error).splitlines()[0][:300] if str(error) else type(error).__name__
            cause = "it cannot be reached" if "Max retries exceeded" in str(error) else cause
            raise ServiceError(f"MLflow at {redact(self.uri)} failed: {cause}") from None

    def _model(self, model: str) -> Any:
        if self.file and not self.file.exists():
            raise InputError(
                f"MLflow has no model '{model}': {self.file} does not exist yet. Register the model there, "
                "set `mlflow`, or if you have only its scores run `govern init --scores-only`."
            )
        with self._calls() as client:
            try:
                return client.get_registered_model(model)
            except Exception as error:
                if getattr(error, "error_code", None) not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                    raise
            names = [each.name for each in client.search_registered_models(max_results=1000)]
        raise InputError(f"MLflow at {redact(self.uri)} has no model '{model}'. {suggest(model, names)}")

    def has_model(self, model: str) -> bool:
        try:
            return bool(self._model(model))
        except InputError:
            return False

    def alias(self, model: str, alias: str) -> str | None:
        version = self._model(model).aliases.get(alias)
        return None if version is None else str(version)

    def champion(self, model: str) -> str | None:
        return self.alias(model, CHAMPION)

    def versions(self, model: str) -> dict[str, Mapping[str, str]]:
        """Each version's tags."""
        quoted = f'"{model}"' if "'" in model else f"'{model}'"
        with self._calls() as client:
            return {str(each.version): each.tags for each in client.search_model_versions(f"name = {quoted}")}

    def set_alias(self, model: str, alias: str, version: str | None) -> None:
        with self._calls() as client:
            if version:
                client.set_registered_model_alias(model, alias, version)
            elif alias in self._model(model).aliases:
                client.delete_registered_model_alias(model, alias)

    def model_tags(self, model: str) -> Mapping[str, str]:
        return dict(self._model(model).tags)

    def tag_model(self, model: str, key: str, value: str) -> None:
        with self._calls() as client:
            client.set_registered_model_tag(model, key, value)

    def describe(self, model: str, version: str, rewrite: Callable[[str], str], tags: Mapping[str, str]) -> None:
        with self._calls() as client:
            found = client.get_model_version(model, version)
            client.update_model_version(model, version, rewrite(found.description or ""))
            for key, value in tags.items():
                if found.tags.get(key) != value:
                    client.set_model_version_tag(model, version, key, value)

    @cached_property
    def _experiments(self) -> dict[str, str]:
        return {}

    def experiment(self, model: str) -> str:
        if model not in self._experiments:
            name = f"govern/{model}"
            with self._calls() as client:
                if not (found := client.get_experiment_by_name(name)):
                    # A store opened directly would otherwise put artifacts under whichever folder is current.
                    location = (self.file.absolute().parent / "artifacts").as_uri() if self.file else None
                    self._experiments[model] = client.create_experiment(
                        name, location, {"mlflow.experimentKind": "custom_model_development"}
                    )
                else:
                    if found.lifecycle_stage != "active":
                        client.restore_experiment(found.experiment_id)
                    self._experiments[model] = found.experiment_id
        return self._experiments[model]

    def _logged_model(self, model: str, version: str) -> str | None:
        # ModelVersion.model_id is None over REST.
        source = self.client.get_model_version(model, version).source or ""
        return source.removeprefix("models:/") if source.startswith("models:/m-") else None

    def log_run(self, model: str, version: str | None, run: Run, folder: Path | None = None) -> str:
        """Log a run once, whatever became of earlier attempts."""
        with self._calls() as client:
            experiment = self.experiment(model)
            begun = client.search_runs([experiment], f"tags.`{KEY}` = '{run.key}'", max_results=1)
            tags = {**run.tags, KEY: run.key}
            found = begun[0] if begun else client.create_run(experiment, tags=tags, run_name=run.name)
            run_id: str = found.info.run_id
            if found.info.status != "FINISHED":
                self.log_metrics(run_id, run, self._logged_model(model, version) if version and run.metrics else None)
                if folder:
                    client.log_artifacts(run_id, str(folder))
                client.set_terminated(run_id)
            return run_id

    def log_metrics(self, run_id: str, run: Run, model_id: str | None = None) -> None:
        """Logging the same values again changes nothing."""
        from mlflow.entities import Metric

        stamp = int((run.at.replace(tzinfo=UTC) if run.at else datetime.now(UTC)).timestamp() * 1000)
        with self._calls() as client:
            client.log_batch(
                run_id, [Metric(key, value, stamp, run.step, model_id=model_id) for key, value in run.metrics.items()]
            )

    def reaches_files(self, run_id: str) -> bool:
        """Artifacts behind a server's proxy cannot be written through its database."""
        with self._calls() as client:
            return self.remote or not client.get_run(run_id).info.artifact_uri.startswith("mlflow-artifacts:")

    def ask(self, method: str, path: str, body: Any = None) -> tuple[int, dict[str, Any]]:
        """A request to the server, with the credentials that MLflow's own client would send."""
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        with self._calls():
            response = http_request(
                get_default_host_creds(self.uri),
                path,
                method,
                max_retries=0,
                retry_codes=(),
                raise_on_status=False,
                json=body,
            )
        return response.status_code, response.json() if "json" in response.headers.get("Content-Type", "") else {}

    def log_files(self, run_id: str, folder: Path) -> None:
        with self._calls() as client:
            client.log_artifacts(run_id, str(folder))

    def download(self, model: str, version: str, folder: Path) -> Path:
        from mlflow.artifacts import download_artifacts

        with self._calls() as client:
            logged = self._logged_model(model, version)
            uri = (
                client.get_logged_model(logged).artifact_location
                if logged
                else client.get_model_version_download_uri(model, version)
            )
            return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=self.uri, registry_uri=self.uri))

    def register(self, model: str, folder: Path, key: str, tags: Mapping[str, str], run_id: str | None = None) -> str:
        """Register the model saved in `folder`, unless a version has that key already."""
        for version, found in self.versions(model).items():
            if found.get(KEY) == key:
                return version
        with self._calls() as client:
            logged = client.create_logged_model(self.experiment(model), "repair" if run_id else "model", run_id)
            client.log_model_artifacts(logged.model_id, str(folder))
            client.finalize_logged_model(logged.model_id, "READY")
            with self._as_default():
                created = client.create_model_version(
                    model, f"models:/{logged.model_id}", run_id, {**tags, KEY: key}, model_id=logged.model_id
                )
            client.set_logged_model_tags(
                logged.model_id,
                {"mlflow.modelVersions": json.dumps([{"name": model, "version": int(created.version)}])},
            )
            return str(created.version)

    @contextmanager
    def _as_default(self) -> Iterator[None]:
        """A SQL registry looks a logged model up through MLflow's global address, so lend it ours for one call."""
        import mlflow

        variable = os.environ.get("MLFLOW_TRACKING_URI")
        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        mlflow.set_tracking_uri(self.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(before)
            os.environ.pop("MLFLOW_TRACKING_URI", None)
            os.environ.update({"MLFLOW_TRACKING_URI": variable} if variable else {})

    def create_model(self, model: str, description: str) -> None:
        with self._calls() as client:
            client.create_registered_model(model, description=description)

    @property
    def base_url(self) -> str:
        return (self.ui or (redact(self.uri) if self.remote else LOCAL_UI)).rstrip("/")

    def version_path(self, model: str, version: str | None) -> str:
        return f"#/models/{quote(model, safe='')}" + (f"/versions/{version}" if version else "")

    def report_path(self, model: str, run_id: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs/{run_id}/artifacts/report.html"

    def charts_path(self, model: str, run_id: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs/{run_id}/model-metrics?workflowType=machine_learning"

    def runs_path(self, model: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs?workflowType=machine_learning"
