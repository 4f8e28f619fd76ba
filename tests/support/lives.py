"""A Hypothesis state machine that lives a model's life, and checks after each step that every view is true.

It knows the truth apart from govern: which months were harmed, who scored them, and what it has broken since.
"""

import shutil
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import time_machine
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from world import CALIBRATED, RANKS, World, write_yaml

ROWS, HARM = 900, 1.5
"""Such harm is over 8 standard errors past the strict limit in one month, and over 5 in a third of one."""
STRICT, LOOSE = [0.7, 1.4], [0.05, 20]
STEPS = Counter()
"""How often each step has been taken, and each status seen, in this process."""


def life(blank_store):
    class Life(ModelLife):
        store = blank_store

    return Life


class ModelLife(RuleBasedStateMachine):
    store = None

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp(prefix="govern-life-"))
        self.now = datetime(2025, 1, 11, 6, tzinfo=UTC)
        self.travel = time_machine.travel(self.now)
        self.clock = self.travel.start()
        self.month = 0
        self.limit = self.accepted_limit = STRICT
        self.threshold = 0.2
        self.ops = "absent"
        self.harmed = set()
        """The versions that scored harmed rows in the latest month."""
        self.withheld = {}
        self.read, self.final = {}, {}
        self.reports = {}
        self.failed = self.mlflow_is_stale = False

    def teardown(self):
        self.travel.stop()
        shutil.rmtree(self.scratch)

    @initialize(approvers=st.booleans(), harmed=st.booleans())
    def start(self, approvers, harmed):
        STEPS["lives"] += 1
        self.approvers = ["olga"] if approvers else []
        self.world = World(self.scratch / "project", self.store).register().logging_versions()
        self.world.configure(subgroups=[], features=[], reference=None)
        write_yaml(self.world.folder / "ops.yaml", {"rules": [RANKS | {"at_least": 0.6}]})
        self.serving = "1"
        self.write_settings()
        self.a_month(False, "champion", True)
        self.a_month(harmed, "champion", False)

    def write_settings(self):
        rule = CALIBRATED | {"between": self.limit, "action": "recalibrate"}
        self.world.policy(rule, approvers=self.approvers).configure(threshold=self.threshold)
        self.world.monitors(main={}, ops={"policy": "ops.yaml"} if self.ops == "present" else None)

    def later(self, **length):
        self.now += timedelta(**length)
        self.clock.move_to(self.now)

    def next_day(self):
        """What the record says at the end of today, it must say of today for ever."""
        day = f"{self.now:%Y-%m-%d}"
        if self.month:
            self.read[day] = self.world.status("--as-of", day).json
        self.later(days=1)

    def run(self):
        self.later(minutes=1)
        result = self.world("run", "--json")
        assert result.code in (0, 1, 4), result.err
        self.failed = self.mlflow_is_stale = False
        if not self.approvers:
            self.accepted_limit = self.limit
        for window in result.monitor["windows"]:
            key, now = (window["start"], window["version"]), (window["rows"], window["outcomes"], window["threshold"])
            rows, outcomes, threshold = self.final.setdefault(key, now)
            assert now[0] == rows and now[1] >= outcomes and now[2] == threshold, "a final window has changed"
            self.final[key] = now
        assert {(each["start"], each["version"]) for each in result.monitor["windows"]} == set(self.final)

    def decide(self, *arguments):
        """Twice, as a double click would."""
        self.later(minutes=1)
        if self.approvers and arguments[0] != "repair":
            before = [each for each in self.world.record().decisions if each.actor == "bob"]
            assert self.world.decide(*arguments, by="bob").code == 2
            assert [each for each in self.world.record().decisions if each.actor == "bob"] == before
        first, events = self.world.decide(*arguments), len(self.world.events())
        second = self.world.decide(*arguments)
        assert first.code in (0, 2), first.err
        assert (second.code, second.out, len(self.world.events())) == (first.code, first.out, events)
        STEPS[f"{arguments[0]}, {'refused' if first.code else 'recorded'}"] += 1
        return first.code == 0

    # Months

    @rule(harmed=st.booleans(), scorer=st.sampled_from(["champion", "champion", "former", "both"]), late=st.booleans())
    def a_month(self, harmed, scorer, late):
        """The scores are always the first model's, so harm is harm whichever version is named."""
        STEPS["harmed month" if harmed else "healthy month"] += 1
        self.next_day()
        self.month += 1
        champion = self.world.champion() or self.serving
        versions = {"champion": [champion], "former": [self.serving], "both": [self.serving, champion]}[scorer]
        self.serving = versions[0]

        def edit(rows):
            return rows.assign(v=np.resize(versions, len(rows)))

        self.world.add(self.month, rows=ROWS, shift=HARM * harmed, edit=edit)
        if late:
            file = self.world.folder / "outcomes" / f"{self.month:02}.csv"
            self.withheld[file] = pd.read_csv(file)
            self.withheld[file].head(ROWS * 3 // 4).to_csv(file, index=False)
        due = (pd.Timestamp("2025-01-11 06:00", tz="UTC") + pd.DateOffset(months=self.month)).to_pydatetime()
        self.later(seconds=max((due - self.now).total_seconds(), 0))
        self.run()
        # A former champion's rows from before it was replaced do not make it live.
        self.harmed = set(versions) if harmed else set()

    @precondition(lambda self: self.withheld)
    @rule()
    def late_outcomes(self):
        STEPS["late outcomes"] += 1
        self.next_day()
        file, outcomes = self.withheld.popitem()
        outcomes.to_csv(file, index=False)
        self.run()

    @rule(what=st.sampled_from(["scored", "outcomes", "most"]))
    def rotate(self, what):
        STEPS["rotation"] += 1
        self.next_day()
        if what == "most":
            for file in sorted((self.world.folder / "scored").iterdir())[:-1]:
                pd.read_parquet(file).tail(30).to_parquet(file)
        else:
            self.world.rotate(what, *range(1, self.month))
        self.run()

    # Edits

    @rule(limit=st.sampled_from([STRICT, LOOSE]), threshold=st.sampled_from([0.2, 0.2, 0.05]))
    def edit(self, limit, threshold):
        STEPS["edit"] += 1
        self.next_day()
        before = {each.id for each in self.world.record().open_findings(kind="breach")}
        self.limit, self.threshold = limit, threshold
        self.write_settings()
        self.run()
        ended = {self.world.record().findings[number].state for number in before} - {"open", "superseded"}
        assert ended <= (set() if self.approvers else {"edited"}), "an edit has ended a finding by itself"

    @precondition(lambda self: self.world.record().open_findings(kind="edit"))
    @rule()
    def accept_the_edit(self):
        [finding] = self.world.record().open_findings(kind="edit")[:1]
        assert self.decide("accept-edit", finding.id)
        self.accepted_limit = self.limit if finding.monitor == "main" else self.accepted_limit
        self.run()

    @precondition(lambda self: self.ops != "retired")
    @rule()
    def add_remove_or_retire_a_second_monitor(self):
        STEPS["second monitor"] += 1
        self.next_day()
        self.ops = {"absent": "present", "present": "removed", "removed": "retired"}[self.ops]
        self.write_settings()
        if self.ops == "retired":
            assert self.decide("retire", "ops")
        self.run()

    # Runs that do not happen

    @precondition(lambda self: not self.failed)
    @rule()
    def a_failed_run(self):
        STEPS["failed run"] += 1
        self.next_day()
        log = (self.world.folder / "scored").rename(self.world.folder / "elsewhere")
        # A failure is printed and not recorded only when it comes with an edit, and every edit has been run.
        assert self.world("run").code == 2
        log.rename(self.world.folder / "scored")
        self.failed, self.mlflow_is_stale = True, False

    @precondition(lambda self: not self.failed)
    @rule()
    def nobody_runs_it(self):
        STEPS["missed runs"] += 1
        self.next_day()
        self.later(days=34)
        self.failed = True

    # Decisions

    @rule(action=st.sampled_from(["approve", "approve", "reject", "rollback"]))
    def decide_on_the_champion(self, action):
        record = self.world.record()
        earlier = [each.version for each in record.promotions if each.version != record.champion]
        self.decide(action, *(["--to", earlier[-1] if earlier else "1"] if action == "rollback" else []))

    @precondition(lambda self: self.world.record().waiting)
    @rule(harmed=st.booleans(), scorer=st.sampled_from(["champion", "former", "both"]))
    def approve_and_roll_out(self, harmed, scorer):
        self.decide("approve")
        self.all_views_agree()
        self.a_month(harmed, scorer, False)

    @precondition(lambda self: self.world.record().open_findings())
    @rule(action=st.sampled_from(["waive", "unwaive", "acknowledge"]), which=st.integers(0, 9))
    def decide_on_a_finding(self, action, which):
        findings = self.world.record().open_findings()
        until = ["--until", f"{self.now + timedelta(days=45):%Y-%m-%d}"] if action == "waive" else []
        self.decide(action, findings[which % len(findings)].id, *until)

    # MLflow

    @rule(
        what=st.sampled_from(["runs", "experiment", "version", "alias", "moved alias", "tags"]), then_run=st.booleans()
    )
    def tidy_mlflow(self, what, then_run):
        STEPS["deletion in MLflow"] += 1
        self.next_day()
        world, others = self.world, [each for each in self.world.versions() if each != self.world.record().champion]
        if what == "runs":
            for run in world.runs()[::2]:
                world.client.delete_run(run.info.run_id)
        elif what == "experiment" and world.runs():
            world.client.delete_experiment(world.runs()[0].info.experiment_id)
        elif what == "version" and [each for each in others if each != world.champion()]:
            gone = next(each for each in others if each != world.champion())
            world.client.delete_model_version("churn", gone)
        elif what == "alias" or (what == "moved alias" and others):
            world.services.registry.set_alias("churn", "champion", others[-1] if what == "moved alias" else None)
        elif what == "tags":
            world.client.set_model_version_tag("churn", world.record().champion, "govern.status", "pass")
        self.mlflow_is_stale = True
        if then_run:
            self.run()

    # What must hold after each step

    @invariant()
    def all_views_agree(self):
        world = self.world
        champion = world.record().champion
        if champion not in world.versions():
            return
        until = world.version(champion).tags.get("govern.holds_until")
        expired = until and datetime.fromisoformat(until) < self.now
        views = world.views(in_mlflow=not (self.mlflow_is_stale or expired))
        assert set(views.values()) == {(views["JSON"][0], True)}, views
        STEPS[f"status {views['JSON'][0]}"] += 1

    @invariant()
    def nothing_is_green_while_a_live_version_breaches_or_is_unwatched(self):
        status, record = self.world.status().model["status"], self.world.record()
        replaced = {each.previous: each.at for each in record.promotions if each.previous != each.version}
        month = pd.Timestamp("2025-01-01") + pd.DateOffset(months=self.month - 1)
        live = {each for each in self.harmed if each == record.champion or replaced.get(each, datetime.min) < month}
        moved = not self.mlflow_is_stale and self.world.champion() != record.champion
        if live and self.accepted_limit == STRICT and self.strict_since_run():
            assert status == "breach"
        if self.failed or moved or self.ops == "removed":
            assert status in ("unknown", "breach")

    def strict_since_run(self):
        """A stricter limit that waits for an approver, in one edit with something else, does not apply yet."""
        return self.world.record().monitors["main"].policy.rules[0].between == tuple(STRICT)

    @invariant()
    def every_earlier_date_reads_as_it_did(self):
        assert {day: self.world.status("--as-of", day).json for day in self.read} == self.read

    @invariant()
    def no_report_changes(self):
        for path in self.world.artifacts("report.html"):
            assert self.reports.setdefault(path, path.read_bytes()) == path.read_bytes()

    @invariant()
    def the_ledger_verifies(self):
        result = self.world("audit", "verify")
        assert result.code == 0, result.text
