"""Step 4: carry out the repairs that findings call for."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from govern.alerts.message import Alert
from govern.data.windows import now, to_utc
from govern.ledger.book import SYSTEM, Book
from govern.ledger.packing import pack
from govern.ledger.tables import Finding, ModelVersion
from govern.pipeline import champions
from govern.pipeline.decisions import promote
from govern.pipeline.job import Job, digest

if TYPE_CHECKING:
    from govern.repair.build import Challenger

STRONGEST_FIRST = ("retrain", "repair", "recalibrate", "rethreshold")
GRAVEST_FIRST = ("bad data", "lost ranking", "miscalibration", "prevalence shift", "covariate shift", "unclear")
DONE = {"rethreshold": "A new threshold", "recalibrate": "Recalibration", "retrain": "Retraining"}


def repair(job: Job) -> None:
    """Findings that are due together share one challenger, from the strongest remedy that any of them asks for."""
    for action in STRONGEST_FIRST:
        with job.desk.ledger.read() as book:
            due = [each for each in book.findings(monitor=job.key, state="open") if each.repair.get("state") == "due"]
        if asking := [each for each in due if each.repair["action"] == action]:
            attempt(job, action, asking, [each for each in due if each not in asking])


def attempt(job: Job, action: str, findings: Sequence[Finding], others: Sequence[Finding] = ()) -> None:
    from govern.pipeline.history import gather
    from govern.repair.build import build
    from govern.repair.diagnosis import Diagnosis
    from govern.repair.packaging.model import CannotRepair, TooEarly

    version, until = findings[0].version or "", max(each.repair["until"] for each in findings)
    diagnosis = min((each.diagnosis for each in findings), key=lambda each: GRAVEST_FIRST.index(each["cause"]))
    try:
        case = gather(job, version, min(each.since for each in findings), datetime.fromisoformat(until))
        challenger = build(case, action, Diagnosis(**{name: diagnosis[name] for name in ("cause", "segment", "text")}))
    except CannotRepair as why:
        with job.desk.ledger.write() as book:
            book.record(
                job.model,
                "repair failed",
                action=action,
                version=version,
                findings=[each.id for each in findings],
                why=str(why),
            )
            text = f"govern could not {action} the model: {why}. The champion is unchanged."
            doing = "It tries again when more outcomes are final."
            _settle(
                job,
                book,
                findings,
                {"action": action, "result": "failed", "version": None, "reason": str(why)},
                text,
                doing,
                not isinstance(why, TooEarly),
            )
        return
    with job.desk.ledger.read() as book:
        parent = book.version(job.model, version)
        head = next(iter(book.events(job.model))).hash
    assert parent
    causes = [*findings, *others] if challenger.gate.passed else findings
    lineage: dict[str, Any] = challenger.lineage | {
        "parent": version,
        "findings": [each.id for each in causes],
        "as_of": job.as_of.isoformat(),
        "seen_until": until,
    }
    key = digest(head, findings[0].id, findings[0].repair.get("attempts", 0), lineage["fitted"], lineage["tested"])
    new, run_id = job.shelf.add(challenger.model, case.rows, key, lineage)
    if lineage["action"] == "retrain":
        lineage["trained_until"] = lineage["fitted"]["to"]
    else:
        lineage["trained_until"] = parent.lineage.get("trained_until")
        lineage["same_base"] = parent.lineage.get("same_base", {}) | {version: case.champion.layer}
    with job.desk.ledger.write() as book:
        _enter(job, book, challenger, new, run_id, lineage, causes)
    champions.apply(job.desk, job.model)


def _enter(
    job: Job,
    book: Book,
    challenger: "Challenger",
    version: str,
    run_id: str | None,
    lineage: dict[str, Any],
    findings: Sequence[Finding],
) -> None:
    gate, action = challenger.gate, lineage["action"]
    submitter = findings[0].repair.get("by", SYSTEM)
    for older in book.versions(job.model, "waiting") if gate.passed else ():
        champions.retire(book, older, "superseded", f"Version {version} is a newer challenger.")
    row = book.add(
        ModelVersion(
            model=job.model,
            version=version,
            monitor=job.key,
            state="waiting",
            threshold=challenger.model.threshold,
            submitted_by=submitter,
            lineage=lineage,
            gate=gate.to_dict(),
            profile=pack(challenger.reference),
            report_run=run_id,
        )
    )
    facts = {name: lineage[name] for name in ("parent", "action", "method", "findings", "fitted", "tested")}
    book.record(
        job.model, "challenger built", submitter, version=version, passed=gate.passed, gate=gate.reason, **facts
    )
    text = (
        f"{DONE[action]} ({lineage['method']}) gave version "
        f"{version}, tested on {gate.rows:,} later rows. {gate.reason}"
    ).strip()
    overtaken = book.reigns(job.model)[-1].version != lineage["parent"]
    if not gate.passed or overtaken:
        champions.retire(
            book,
            row,
            "superseded" if overtaken else "rejected",
            "The champion changed meanwhile." if overtaken else gate.reason,
        )
        result, doing = (
            "rejected",
            "It is rejected and the champion is unchanged. govern tries again when more outcomes are final.",
        )
    elif job.policy.promotion == "automatic" or job.replay:
        at = to_utc(job.as_of, job.monitor.timezone) if job.replay else now()
        promote(book, job.model, version, "approved", SYSTEM, f"Automatic under the policy. {gate.reason}", at)
        result, doing = "promoted", "It is now the champion, as the policy allows."
    else:
        result, doing = (
            "waiting",
            f"It waits for approval{' by ' + ' or '.join(job.policy.approvers) if job.policy.approvers else ''}.",
        )
    _settle(
        job,
        book,
        findings,
        {"action": action, "result": result, "version": version, "reason": gate.reason},
        text,
        doing,
        True,
    )


def _settle(
    job: Job, book: Book, findings: Sequence[Finding], action: dict[str, Any], text: str, doing: str, fitted: bool
) -> None:
    state = book.monitor(job.key)
    assert state
    for finding in filter(None, (book.finding(each.id) for each in findings)):
        done, repeated = (
            action["result"] in ("waiting", "promoted"),
            finding.repair.get("result") == action["result"] == "failed" and not fitted,
        )
        finding.repair = finding.repair | {
            "state": "done" if done else "blocked",
            "attempts": finding.repair.get("attempts", 0) + 1,
            "result": action["result"],
            "challenger": action["version"],
            "text": f"{text} {doing}",
            **({"fitted": job.as_of.isoformat()} if fitted else {}),
        }
        if not repeated:
            news = Alert(
                "repair",
                job.model,
                action["version"] or finding.version,
                finding.title,
                text,
                doing,
                finding.id,
                owner=job.monitor.owner,
            )
            job.desk.tell(book, state, news, job.policy, job.policy.rule(finding.title))
    facts = {"rules": [each.title for each in findings], "as_of": f"{job.as_of:%Y-%m-%d}"}
    champions.note_action(
        book, job.key, findings[0].version, action | facts | {"cause": findings[0].diagnosis["cause"]}
    )
