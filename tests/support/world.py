"""A project on simulated data, with a real MLflow store, driven through the command line."""

import contextlib
import html
import io
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flask import Flask
from ruamel.yaml import YAML
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from govern.cli import main
from govern.config.project import load_project
from govern.governance.alerting import alert_of
from govern.governance.recorder import Services
from govern.integrations import model_files
from govern.ledger.formats.entries import AlertQueued
from govern.server.access import Access
from govern.server.views import Views, blueprint

ROOT = Path(__file__).parents[2]
FEATURES = ["x1", "x2", "region"]
CALIBRATED = {"name": "Calibrated", "metric": "observed_to_expected", "between": [0.8, 1.25]}
RECALIBRATED = CALIBRATED | {"action": "recalibrate"}
RECALL = {"name": "Recall", "metric": "recall", "at_least": "85%"}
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
    def model(self):
        return self.json["models"][0]

    @property
    def findings(self):
        return [(each["kind"], each["state"]) for each in self.monitor["findings"]]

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


def words(page):
    """A page's text."""
    return " ".join(html.unescape(re.sub(r"(?s)<(style|script|svg).*?</\1>|<[^>]+>", " ", page)).split())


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
    def services(self):
        return Services.of(load_project(self.folder))

    @property
    def client(self):
        return self.services.registry.client

    def register(self, saved=None, model=None, method="predict_proba"):
        if saved is None:
            model, example = model or self.model, customers(0, 50)[FEATURES]
            saved = self.folder / f"saved{len(list(self.folder.glob('saved*')))}"
            model_files.save_estimator(
                model, saved, None, None, model_files.signature(example, getattr(model, method)(example)), method
            )
        registry = self.services.registry
        if not registry.client.search_registered_models("name = 'churn'"):
            registry.create_model("churn", "")
        version = registry.register("churn", saved, saved.name, {})
        if version == "1":
            registry.set_alias("churn", "champion", version)
        return self

    def logging_versions(self):
        return self.configure(columns=self.monitor["columns"] | {"version": "v"})

    def rotate(self, folder, *months):
        for month in months:
            for file in (self.folder / folder).glob(f"{month:02}*"):
                file.unlink()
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

    def run_on(self, month, today, *more):
        """Move the clock to the morning on which that month's outcomes are final, and run as a schedule would."""
        today(pd.Timestamp("2025-01-11 06:00") + pd.DateOffset(months=month))
        return self("run", "--json", *more)

    def monitors(self, **changes):
        """Several monitors, each `monitor` with some keys changed. None leaves one out."""
        named = {name: self.monitor | keys for name, keys in changes.items() if keys is not None}
        return self.configure({"monitors": named})

    def decide(self, *arguments, by="olga", reason="sound"):
        return self(*arguments, "--by", by, "--reason", reason)

    def status(self, *more):
        return self("status", "--json", *more)

    def site(self, header=None):
        """The review pages, without MLflow's server around them."""
        app = Flask(__name__)
        app.register_blueprint(blueprint(Views(self.services, Access(False, header))), url_prefix="/govern")
        client = app.test_client()
        client.set_cookie("govern_token", "mine")
        return client

    def page(self, path="model?monitor=churn/main"):
        return words(self.site().get(f"/govern/{path}").text)

    def post(self, **form):
        form = {"monitor": "churn/main", "name": "olga", "reason": "sound", "token": "mine"} | form
        answer = self.site().post("/govern/decide", data=form)
        return self.site().get(f"/govern/{answer.location}") if answer.status_code == 303 else answer

    def description(self, version=None):
        return html.unescape(self.version(version or self.champion()).description)

    def report(self, version=None):
        """The one that the version's description links to."""
        [run_id] = re.findall(r"runs/(\w+)/artifacts/report.html", self.description(version))
        return words((self.folder / ".govern" / "artifacts" / run_id / "artifacts" / "report.html").read_text())

    def views(self, in_mlflow=True):
        """By the name of each view: the status that it gives, and whether it gives the JSON's advice."""
        result = self.status()
        status, advice, champion = (result.model[key] for key in ("status", "advice", "champion"))

        def shown(text):
            return re.search(r"[✓▲✖?] (\w+)", text)[1].lower(), advice in text

        views = {
            "JSON": (status, True),
            "exit status": (
                {0: "watch" if status == "watch" else "pass", 1: "breach", 4: "unknown"}[result.code],
                True,
            ),
            "terminal": shown(self("status").text),
            "page": shown(self.page()),
            "inventory": shown(self.page("")),
        }
        if in_mlflow:
            views["tag"] = self.version(champion).tags["govern.status"], True
            views["model's tag"] = self.client.get_registered_model("churn").tags["govern.status"], True
            views["description"] = shown(self.description(champion))
            views["report"] = shown(self.report(champion))
        return views

    def agreed(self):
        """The one status that every view gives, each with the same advice."""
        views = self.views()
        assert set(views.values()) == {(views["JSON"][0], True)}, views
        return views["JSON"][0]

    def runs(self):
        experiment = self.client.get_experiment_by_name("govern/churn")
        return self.client.search_runs([experiment.experiment_id], order_by=["start_time"]) if experiment else []

    def window_runs(self):
        return [run for run in self.runs() if "govern.window" in run.data.tags]

    def version(self, number):
        return self.client.get_model_version("churn", str(number))

    def versions(self):
        return sorted(self.services.registry.versions("churn"))

    def champion(self):
        return self.services.registry.alias("churn", "champion")

    def download(self, number):
        return self.services.registry.download("churn", str(number), self.folder / f"download{number}")

    def artifacts(self, name):
        return sorted((self.folder / ".govern" / "artifacts").rglob(name), key=lambda path: path.stat().st_mtime)

    def entries(self, kind):
        with self.services.ledger.read() as session:
            return session.entries_of(kind)

    def events(self, kind=None):
        with self.services.ledger.read() as session:
            stored = [each for each in session.events() if kind in (None, each.kind)]
            return [json.loads(each.payload) | {"event": each.kind, "actor": each.actor} for each in stored]

    def alerts(self):
        """Each that was queued so far."""
        return [alert_of(each) for each in self.entries(AlertQueued)]

    def news(self):
        return [(each.kind, each.title) for each in self.alerts()]

    def record(self):
        return self.services.record("churn")

    def undelivered(self):
        with self.services.ledger.read() as session:
            return [(each.channel, each.recipient) for each in session.undelivered()]

    def state(self):
        """All that a run leaves behind, without ids and times."""
        status = self("status", "--json").monitor
        revisions = self.record().monitors["main"].revisions.values()
        windows = [(each.window, each.judged.revision, each.status) for each in revisions]
        runs = sorted((run.info.run_name, run.info.status) for run in self.runs())
        tags = [self.version(number).tags.get("govern.status") for number in self.versions()]
        aliases = self.services.registry.model("churn").aliases
        events = [each["event"] for each in self.events()]
        verified = self("audit", "verify").code
        return status, windows, self.undelivered(), self.news(), runs, tags, aliases, events, verified
