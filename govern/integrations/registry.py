"""An MLflow server or store, as govern uses it."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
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


MISSING = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class RegisteredModel:
    created: int
    aliases: Mapping[str, str]
    tags: Mapping[str, str]


@dataclass(frozen=True)
class RegisteredVersion:
    description: str
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Point:
    """One value of a metric. `at` is taken as UTC."""

    name: str
    value: float
    step: int
    at: datetime


@dataclass(frozen=True)
class Run:
    """One to log. Its metrics show on the logged model `model_id` too."""

    key: str
    name: str
    tags: Mapping[str, str]
    metrics: Sequence[Point] = ()
    model_id: str | None = None


@dataclass(frozen=True)
class LoggedRun:
    id: str
    tags: Mapping[str, str]
    finished: bool

    @classmethod
    def of(cls, run: Any) -> "LoggedRun":
        return cls(run.info.run_id, run.data.tags, run.info.status == "FINISHED")


def version_path(model: str, version: str | None) -> str:
    path = f"#/models/{quote(model, safe='')}"
    return f"{path}/versions/{version}" if version else path


def _unless_missing(fetch: Callable[[], Any]) -> Any:
    try:
        return fetch()
    except Exception as error:
        if getattr(error, "error_code", None) not in MISSING:
            raise
        return None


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

    @property
    def address(self) -> str:
        """A digest of where this MLflow is."""
        where = f"{redact(self.uri).rstrip('/')} {os.environ.get('MLFLOW_WORKSPACE', '')}"
        return hashlib.sha256(where.encode()).hexdigest()[:32]

    def model(self, model: str) -> RegisteredModel:
        if self.file and not self.file.exists():
            raise InputError(
                f"MLflow has no model '{model}': {self.file} does not exist yet. Register the model there, "
                "set `mlflow`, or if you have only its scores run `govern init --scores-only`."
            )
        with self._calls() as client:
            if registered := _unless_missing(lambda: client.get_registered_model(model)):
                aliases = {alias: str(version) for alias, version in registered.aliases.items()}
                return RegisteredModel(registered.creation_timestamp, aliases, dict(registered.tags))
            names = [each.name for each in client.search_registered_models(max_results=1000)]
        raise InputError(f"MLflow at {redact(self.uri)} has no model '{model}'. {suggest(model, names)}")

    def has_model(self, model: str) -> bool:
        try:
            self.model(model)
        except InputError:
            return False
        return True

    def alias(self, model: str, alias: str) -> str | None:
        return self.model(model).aliases.get(alias)

    def versions(self, model: str) -> dict[str, RegisteredVersion]:
        quoted = f'"{model}"' if "'" in model else f"'{model}'"
        with self._calls() as client:
            listed = client.search_model_versions(f"name = {quoted}")
        return {str(each.version): RegisteredVersion(each.description or "", each.tags) for each in listed}

    def version_names(self, model: str) -> Container[str]:
        return self.versions(model)

    def set_alias(self, model: str, alias: str, version: str | None) -> None:
        with self._calls() as client:
            if version:
                client.set_registered_model_alias(model, alias, version)
            elif self.alias(model, alias):
                client.delete_registered_model_alias(model, alias)

    def tag_model(self, model: str, key: str, value: str | None) -> None:
        """None removes the tag."""
        with self._calls() as client:
            if value is None:
                client.delete_registered_model_tag(model, key)
            else:
                client.set_registered_model_tag(model, key, value)

    def describe(
        self, model: str, version: str, current: RegisteredVersion, text: str, tags: Mapping[str, str | None]
    ) -> None:
        """Write what differs from `current`. None removes a tag."""
        with self._calls() as client:
            if text != current.description:
                client.update_model_version(model, version, text)
            for key, value in tags.items():
                if value is None and key in current.tags:
                    client.delete_model_version_tag(model, version, key)
                elif value != current.tags.get(key):
                    client.set_model_version_tag(model, version, key, value)

    @cached_property
    def _experiments(self) -> dict[str, Any]:
        return {}

    def _experiment(self, model: str) -> Any:
        if model not in self._experiments:
            name = f"govern/{model}"
            with self._calls() as client:
                experiment = client.get_experiment_by_name(name)
                if not experiment:
                    # A store opened directly would otherwise put artifacts under whichever folder is current.
                    location = (self.file.absolute().parent / "artifacts").as_uri() if self.file else None
                    client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
                    experiment = client.get_experiment_by_name(name)
                elif experiment.lifecycle_stage != "active":
                    client.restore_experiment(experiment.experiment_id)
            self._experiments[model] = experiment
        return self._experiments[model]

    def experiment(self, model: str) -> str:
        return str(self._experiment(model).experiment_id)

    def _runs(self, model: str, condition: str = "", deleted: bool = False) -> Iterator[Any]:
        """Those that govern logged."""
        from mlflow.entities import ViewType

        view, token = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY, None
        with self._calls() as client:
            while True:
                page = client.search_runs([self.experiment(model)], condition, view, page_token=token)
                yield from (run for run in page if KEY in run.data.tags)
                if not (token := page.token):
                    return

    def restore_runs(self, model: str) -> None:
        """Undo the deletion of the model's experiment, and of govern's runs in it."""
        self._experiments.pop(model, None)
        with self._calls() as client:
            for run in list(self._runs(model, deleted=True)):
                client.restore_run(run.info.run_id)

    def finished_runs(self, model: str) -> dict[str, str]:
        """Their ids, by key."""
        return {run.data.tags[KEY]: run.info.run_id for run in self._runs(model, "attributes.status = 'FINISHED'")}

    def run(self, run_id: str) -> LoggedRun | None:
        with self._calls() as client:
            run = _unless_missing(lambda: client.get_run(run_id))
        return LoggedRun.of(run) if run else None

    def latest_run(self, model: str, tag: str, value: str) -> LoggedRun | None:
        with self._calls() as client:
            runs = client.search_runs([self.experiment(model)], f"tags.`{tag}` = '{value}'", max_results=1)
        return LoggedRun.of(runs[0]) if runs else None

    def logged_model(self, model: str, version: str) -> str | None:
        """Its id. None too where the version, or its logged model, has been deleted. This fetches all its metrics."""
        with self._calls() as client:
            registered = _unless_missing(lambda: client.get_model_version(model, version))
            # ModelVersion.model_id is None over REST.
            source = (registered.source or "") if registered else ""
            model_id = source.removeprefix("models:/")
            exists = source.startswith("models:/m-") and _unless_missing(lambda: client.get_logged_model(model_id))
        return model_id if exists else None

    def start_run(self, model: str, run: Run) -> LoggedRun:
        """Or find the one that an earlier attempt started."""
        if begun := self.latest_run(model, KEY, run.key):
            return begun
        with self._calls() as client:
            tags = {**run.tags, KEY: run.key}
            return LoggedRun.of(client.create_run(self.experiment(model), tags=tags, run_name=run.name))

    def finish_run(self, run_id: str) -> None:
        with self._calls() as client:
            client.set_terminated(run_id)

    def log_run(self, model: str, run: Run, folder: Path | None = None) -> str:
        """Log a run once, whatever became of earlier attempts."""
        logged = self.start_run(model, run)
        if not logged.finished:
            self.log_metrics(logged.id, run.metrics, run.model_id)
            if folder:
                self.log_files(logged.id, folder)
            self.finish_run(logged.id)
        return logged.id

    def log_metrics(self, run_id: str, points: Sequence[Point], model_id: str | None = None) -> None:
        """Logging the same values again changes nothing."""
        from mlflow.entities import Metric

        metrics = [
            Metric(each.name, each.value, int(each.at.replace(tzinfo=UTC).timestamp() * 1000), each.step, model_id)
            for each in points
        ]
        with self._calls() as client:
            client.log_batch(run_id, metrics)

    def tag_run(self, run_id: str, tags: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        with self._calls() as client:
            client.log_batch(run_id, tags=[RunTag(key, value) for key, value in tags.items()])

    def reaches_files(self, model: str) -> bool:
        """Artifacts behind a server's proxy cannot be read or written through its database."""
        return self.remote or not self._experiment(model).artifact_location.startswith("mlflow-artifacts:")

    def has_file(self, run_id: str, name: str) -> bool:
        with self._calls() as client:
            return any(each.path == name for each in client.list_artifacts(run_id))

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

    def download(self, model: str, version: str, folder: Path, file: str | None = None) -> Path:
        """All of a version's files, or one."""
        from mlflow.artifacts import download_artifacts

        with self._calls() as client:
            logged = self.logged_model(model, version)
            uri = (
                client.get_logged_model(logged).artifact_location
                if logged
                else client.get_model_version_download_uri(model, version)
            )
            uri = f"{uri.rstrip('/')}/{file}" if file else uri
            return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=self.uri, registry_uri=self.uri))

    def register(self, model: str, folder: Path, key: str, tags: Mapping[str, str], run_id: str | None = None) -> str:
        """Register the model saved in `folder`, unless a version has that key already."""
        for version, registered in self.versions(model).items():
            if registered.tags.get(KEY) == key:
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

    def report_path(self, model: str, run_id: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs/{run_id}/artifacts/report.html"

    def charts_path(self, model: str, run_id: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs/{run_id}/model-metrics?workflowType=machine_learning"

    def runs_path(self, model: str) -> str:
        return f"#/experiments/{self.experiment(model)}/runs?workflowType=machine_learning"
