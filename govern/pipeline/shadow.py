"""Keep testing a waiting challenger on the windows that become final while it waits."""

from datetime import datetime, timedelta

from govern.alerts.message import Alert
from govern.ledger.tables import ModelVersion
from govern.pipeline import champions
from govern.pipeline.job import Job


def shadow(job: Job) -> None:
    with job.desk.ledger.read() as book:
        waiting = [each for each in book.versions(job.model, "waiting") if each.monitor == job.key]
        final = (
            [each.window.end for each in book.windows(job.key) if each.final and not each.quarantined]
            if waiting
            else []
        )
    for challenger in waiting:
        if final and challenger.lineage.get("seen_until", "") < max(final).isoformat():
            _score(job, challenger, max(final))


def _score(job: Job, challenger: ModelVersion, until: datetime) -> None:
    from govern.pipeline.history import gather
    from govern.repair.gate import Entrant, compare
    from govern.repair.packaging.model import CannotRepair

    lineage, since = (
        challenger.lineage,
        datetime.fromisoformat(challenger.lineage["tested"]["to"]) + timedelta(microseconds=1),
    )
    try:
        case = gather(job, lineage["parent"], since, until, since)
        rows, model = case.rows.take(case.scored), job.shelf.model(challenger.version, job.monitor, case.rows)
        scores = model.calibrated(model.raw(rows) if lineage["action"] == "retrain" else case.raw[case.scored])
        entrants = Entrant(rows.scores, case.champion.threshold), Entrant(scores, challenger.threshold)
        gate = compare(rows, job.monitor, job.policy, *entrants, case.reference) if len(rows) else None
    except CannotRepair:
        gate = None
    with job.desk.ledger.write() as book:
        row, state = book.version(job.model, challenger.version), book.monitor(job.key)
        assert row and state
        row.lineage = row.lineage | {"seen_until": until.isoformat()} | ({"shadow": gate.to_dict()} if gate else {})
        if gate:
            book.record(job.model, "challenger shadowed", version=row.version, rows=gate.rows, result=gate.reason)
        if gate and gate.harmed and row.state == "waiting":
            text = f"Version {row.version} is withdrawn after {gate.rows:,} newer rows in shadow. {gate.reason}"
            champions.retire(book, row, "rejected", text)
            for finding in filter(None, map(book.finding, lineage["findings"])):
                finding.repair = finding.repair | {"state": "blocked", "result": "rejected", "text": text}
            news = Alert(
                "repair",
                job.model,
                row.version,
                f"version {row.version}",
                text,
                "The champion is unchanged.",
                owner=job.monitor.owner,
            )
            job.desk.tell(book, state, news, job.policy)
