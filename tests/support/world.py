"""A project on simulated data, with a real MLflow store, driven through the command line."""

import contextlib
import io
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from govern.cli import main
from govern.config.project import load_project
from govern.integrations import model_files
from govern.pipeline.desk import Desk

ROOT = Path(__file__).parents[2]
FEATURES = ["x1", "x2", "region"]
CALIBRATED = {"name": "Calibrated", "metric": "observed_to_expected", "between": [0.8, 1.25]}
RANKS = {"name": "Ranks", "metric": "roc_auc", "at_least": 0.7}


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return path


def need(program):
    found = shutil.which(program) or next(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{program}")), None)
    if not found:
        (pytest.fail if os.environ.get("GOVERN_TESTS_NEED_SERVERS") else pytest.skip)(f"{program} is not installed")
    return found


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def monitor(self):
        return self.json["monitors"][0]

    @property
    def statuses(self):
        return [window["status"] for window in self.monitor["windows"]]

    @property
    def text(self):
        return " ".join((self.out + self.err).split())


def govern(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return Result(ended.value.code or 0, out.getvalue(), err.getvalue())


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    YAML().dump(json.loads(json.dumps(data)), path)
    return path


def customers(month, rows=3000, shift=0.0, flip=False):
    """A month of 2025, counted from 1. `shift` moves the true log odds; `flip` reverses what x1 means."""
    rng = np.random.default_rng(1000 + month)
    start = pd.Timestamp("2025-01-01") + pd.DateOffset(months=month - 1)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + (month + 10) * 1_000_000,
            "at": start + pd.to_timedelta(np.sort(rng.integers(0, start.days_in_month * 86_400, rows)), unit="s"),
            "x1": rng.normal(size=rows).round(4),
            "x2": rng.normal(size=rows).round(4),
            "region": rng.choice(["north", "south", "west"], rows),
            "sex": rng.choice(["f", "m"], rows),
        }
    )
    log_odds = -2.2 + (-1.3 if flip else 1.3) * frame.x1 - 0.7 * frame.x2 + shift
    return frame.assign(y=np.where(rng.random(rows) < expit(log_odds), "yes", "no"))


def fitted_model():
    inputs = make_column_transformer(
        (StandardScaler(), ["x1", "x2"]), (OneHotEncoder(handle_unknown="ignore"), ["region"])
    )
    rows = customers(-2, 30_000)
    return make_pipeline(inputs, LogisticRegression()).fit(rows[FEATURES], rows.y)


class World:
    model = None

    def __init__(self, folder, blank_store):
        self.folder = folder
        World.model = World.model or fitted_model()
        for name in ("scored", "outcomes", ".govern"):
            (folder / name).mkdir(parents=True)
        shutil.copy(blank_store, folder / ".govern" / "mlflow.db")
        self.scored(customers(0, 6000)).to_csv(folder / "reference.csv", index=False)
        self.settings = {}
        self.monitor = {
            "model": "churn",
            "predictions": "scored/*.parquet",
            "outcomes": "outcomes/*.csv",
            "reference": "reference.csv",
            "columns": {"id": "id", "time": "at", "score": "p", "outcome": "y"},
            "positive": "yes",
            "threshold": 0.2,
            "features": FEATURES,
            "subgroups": ["region"],
            "window": "month",
            "outcomes_final_after": "10 days",
            "policy": "policy.yaml",
        }
        self.configure()
        self.policy(CALIBRATED)

    def configure(self, top=None, **monitor):
        self.settings |= top or {}
        self.monitor = {key: value for key, value in (self.monitor | monitor).items() if value is not None}
        write_yaml(self.folder / "govern.yaml", {"monitors": {"main": self.monitor}} | self.settings)
        return self

    def policy(self, *rules, **more):
        write_yaml(self.folder / "policy.yaml", {"rules": rules, **more})
        return self

    @property
    def desk(self):
        return Desk.of(load_project(self.folder))

    @property
    def client(self):
        return self.desk.registry.client

    def register(self, saved=None, model=None, method="predict_proba"):
        if saved is None:
            model, example = model or self.model, customers(0, 50)[FEATURES]
            saved = self.folder / f"saved{len(list(self.folder.glob('saved*')))}"
            model_files.save_estimator(
                model, saved, None, None, model_files.signature(example, getattr(model, method)(example)), method
            )
        registry = self.desk.registry
        if not registry.client.search_registered_models("name = 'churn'"):
            registry.create_model("churn", "")
        version = registry.register("churn", saved, saved.name, {})
        if version == "1":
            registry.set_alias("churn", "champion", version)
        return self

    def scored(self, rows, model=None):
        return rows.assign(p=(model or self.model).predict_proba(rows[FEATURES])[:, 1])

    def add(self, *months, edit=lambda rows: rows, model=None, **harm):
        for month in months:
            rows = edit(self.scored(customers(month, **harm), model))
            rows.drop(columns="y").to_parquet(self.folder / "scored" / f"{month:02}.parquet", index=False)
            rows[["id", "y"]].to_csv(self.folder / "outcomes" / f"{month:02}.csv", index=False)
        return self

    def __call__(self, *arguments):
        return govern(*arguments, "--project", self.folder)

    def run(self, month, *more):
        """As of the day on which that month's outcomes are final."""
        as_of = pd.Timestamp("2025-01-11") + pd.DateOffset(months=month)
        return self("run", "--as-of", f"{as_of:%Y-%m-%d}", "--json", *more)

    def runs(self):
        experiment = self.client.get_experiment_by_name("govern/churn")
        return self.client.search_runs([experiment.experiment_id], order_by=["start_time"]) if experiment else []

    def window_runs(self):
        return [run for run in self.runs() if "govern.window" in run.data.tags]

    def version(self, number):
        return self.client.get_model_version("churn", str(number))

    def versions(self):
        return sorted(self.desk.registry.versions("churn"))

    def champion(self):
        return self.desk.registry.champion("churn")

    def download(self, number):
        return self.desk.registry.download("churn", str(number), self.folder / f"download{number}")

    def artifacts(self, name):
        return sorted((self.folder / ".govern" / "artifacts").rglob(name), key=lambda path: path.stat().st_mtime)

    def events(self, kind=None):
        with self.desk.ledger.read() as book:
            return [
                json.loads(each.payload) | {"kind": each.kind, "actor": each.actor} for each in book.events(kind=kind)
            ]

    def news(self):
        """Each piece of news so far, as its kind and title."""
        with self.desk.ledger.read() as book:
            return [
                (each.news["kind"], each.news["title"]) for each in book.notices("churn/main", None) if not each.channel
            ]

    def state(self):
        """All that a run leaves behind, without ids and times."""
        found = self("status", "--json").monitor
        with self.desk.ledger.read() as book:
            windows = [
                (each.window, each.revision, each.status, each.actions, bool(each.run_id))
                for each in book.windows("churn/main", current=None)
            ]
            unsent = book.notices("churn/main")
        runs = sorted((run.info.run_name, run.info.status) for run in self.runs())
        tags = [self.version(number).tags.get("govern.status") for number in self.versions()]
        aliases = {alias: str(version) for alias, version in self.client.get_registered_model("churn").aliases.items()}
        return (
            found,
            windows,
            unsent,
            self.news(),
            runs,
            tags,
            aliases,
            [each["kind"] for each in self.events()],
            self("audit", "verify").code,
        )
