"""Run by the release of ledger format 0001, with its own test helpers: a model's life, and what it then says of it.

Arguments: a folder to work in, the address of a Slack mock, and the ledger's URL if it is not the project's own.
With that, the clock moves through the months; without it they are replayed.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import mlflow
import time_machine
from govern.registry.client import Registry
from world import CALIBRATED, RANKS, World, write_yaml

from govern.processes import free_port

folder, slack, ledger = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
Registry(f"sqlite:///{folder / 'blank.db'}").client.search_registered_models()
world = World(folder / "project", folder / "blank.db").register()
world.configure(columns=world.monitor["columns"] | {"version": "v"}, retention="5 years")
write_yaml(
    world.folder / "ops.yaml", {"rules": [RANKS, {"name": "Fresh", "metric": "staleness", "at_most": "90 days"}]}
)
settings = {
    "channels": {"risk": {"slack": slack}},
    "monitors": {"main": world.monitor, "ops": world.monitor | {"policy": "ops.yaml"}},
}
world.configure(settings | ({"ledger": ledger[0]} if ledger else {}))


def decide(*arguments, by="olga"):
    assert world(*arguments, "--by", by, "--reason", f"reason to {arguments[0]}").code == 0


def month(number, version=1, factor=1, **more):
    if ledger:
        time_machine.travel(datetime(2025, number + 1, 11, 6, tzinfo=UTC)).start()
    return world.add(number, edit=lambda rows: rows.assign(v=version, p=rows.p * factor), **more).run(number)


world.policy(CALIBRATED | {"action": "retrain"}, approvers=["olga"])
month(1, rows=150)
month(2, rows=150, shift=2.5)  # a repair that fails
decide("acknowledge", "1")
world.policy(CALIBRATED | {"action": "recalibrate"}, approvers=["olga"])
month(3, shift=0.9)
decide("reject", "main")
decide("repair", "1", by="omar")
month(4, shift=0.9)
decide("approve", "main")
repaired = mlflow.sklearn.load_model(str(world.download(3)))
month(5, 3, factor=100)  # quarantined, and then corrected
world.policy(CALIBRATED | {"action": "recalibrate", "between": [0.82, 1.22]}, approvers=["olga"])
month(5, 3, shift=0.9, model=repaired)
month(6, 3, shift=-0.6, model=repaired)
month(7, 3, shift=-0.6, model=repaired)  # the waiting challenger is shadowed
decide("waive", "2", "--until", "2025-12-01")
(world.folder / "reference.csv").rename(world.folder / "gone.csv")
world.run(7, "ops")
(world.folder / "gone.csv").rename(world.folder / "reference.csv")
world.configure({"channels": {"risk": {"slack": f"http://127.0.0.1:{free_port()}/down"}}})
said = world.run(7).json  # its alert stays in the outbox
world.configure({"channels": {"risk": {"slack": slack}}})
assert world("audit", "export", "main", "--out", folder / "old pack").code == 0
(folder / "said.json").write_text(json.dumps(said))
