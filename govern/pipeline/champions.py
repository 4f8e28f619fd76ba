"""The timeline of champions, and what a change of champion does to findings and challengers."""

from datetime import datetime
from typing import TYPE_CHECKING

from govern.data.windows import now, to_local
from govern.integrations.registry import CHALLENGER, CHAMPION
from govern.ledger.book import SYSTEM, Book
from govern.ledger.tables import Finding, ModelVersion, MonitorState, Reign
from govern.pipeline.desk import Desk

if TYPE_CHECKING:
    from govern.pipeline.job import Job
    from govern.pipeline.pull import Plan

MOVED = "The champion was changed without approval"


def open_finding(
    book: Book,
    state: MonitorState,
    kind: str,
    title: str,
    version: str | None,
    text: str,
    as_of: datetime,
    since: datetime | None = None,
) -> Finding:
    finding = book.add(
        Finding(
            monitor=state.key,
            model=state.model,
            version=version,
            kind=kind,
            title=title,
            state="open",
            since=since or as_of,
            opened=as_of,
            text=text,
            told_about={},
            diagnosis={},
            repair={},
        )
    )
    book.record(state.model, "finding opened", finding=finding.id, title=title, version=version, text=text, as_of=as_of)
    return finding


def end_finding(book: Book, finding: Finding, state: str, as_of: datetime, why: str) -> None:
    finding.state, finding.ended = state, as_of
    if finding.repair.get("state") == "due":
        finding.repair = finding.repair | {"state": "blocked"}
    book.record(finding.model, f"finding {state}", finding=finding.id, title=finding.title, why=why, as_of=as_of)
    for challenger in book.versions(finding.model, "waiting") if state == "closed" else ():
        causes = [book.finding(id) for id in challenger.lineage["findings"]]
        if causes and all(cause and cause.state == "closed" for cause in causes):
            retire(book, challenger, "superseded", "The champion has recovered, so it is no longer needed.")


def note_action(book: Book, monitor: str, version: str | None, action: dict[str, object]) -> None:
    """On the version's latest window in breach."""
    own = [each for each in book.windows(monitor) if each.measured.version == version]
    for revision in ([each for each in own if each.status == "breach"] or own)[-1:]:
        revision.actions = [*revision.actions, action]


def retire(book: Book, challenger: ModelVersion, state: str, reason: str, actor: str = SYSTEM, **more: object) -> None:
    challenger.state, challenger.lineage = state, challenger.lineage | {"outcome": reason, "decided_by": actor}
    book.record(challenger.model, f"challenger {state}", actor, version=challenger.version, reason=reason, **more)


def crown(
    book: Book, model: str, version: str, how: str, actor: str, reason: str, at: datetime, **more: object
) -> None:
    """Record a new champion. `apply` moves the alias afterwards, so a crash in between is mended by the next run."""
    reigns, monitors = book.reigns(model), book.monitors(model)
    book.add(
        Reign(
            model=model,
            version=version,
            at=at,
            how=how,
            actor=actor,
            reason=reason,
            applied=how in ("found", "unapproved"),
        )
    )
    book.record(
        model,
        f"champion {how}",
        actor,
        version=version,
        previous=reigns[-1].version if reigns else None,
        reason=reason,
        effective=at,
        **more,
    )
    local = to_local(at, monitors[0].zone)
    row = book.version(model, version) or book.add(
        ModelVersion(model=model, version=version, monitor=monitors[0].key, state="live", lineage={}, gate={})
    )
    if row.state != "live" and how != "unapproved":
        row.state = "promoted"
    for challenger in book.versions(model, "waiting"):
        if challenger.version != version:
            retire(book, challenger, "superseded", f"Version {version} became champion.")
    for finding in book.findings(model=model):
        if finding.state == "open" and finding.version and (finding.version != version or finding.kind == "alias"):
            end_finding(
                book,
                finding,
                "closed" if finding.kind == "alias" else "superseded",
                local,
                f"Version {version} became champion.",
            )
        elif finding.state == "superseded" and finding.version == version and finding.kind == "breach":
            finding.state, finding.ended = "open", None
            book.record(model, "finding reopened", finding=finding.id, title=finding.title)


def apply(desk: Desk, model: str) -> None:
    """Make MLflow's aliases say what the ledger says."""
    with desk.ledger.lock(f"aliases {model}"):
        with desk.ledger.read() as book:
            reigns, waiting = book.reigns(model), book.versions(model, "waiting")
            built = {each.version for each in book.versions(model) if each.state != "live"}
        if reigns and not reigns[-1].applied:
            desk.registry.set_alias(model, CHAMPION, reigns[-1].version)
            with desk.ledger.write() as book:
                for reign in book.reigns(model)[: len(reigns)]:
                    reign.applied = True
        wanted, found = (
            waiting[-1].version if waiting else None,
            desk.registry.alias(model, CHALLENGER) if built else None,
        )
        if wanted != found and (wanted or found in built):
            desk.registry.set_alias(model, CHALLENGER, wanted)


def reconcile(job: "Job", book: Book, plan: "Plan") -> str:
    """The champion. An alias that was moved or deleted behind the ledger's back opens a finding."""
    reigns, state = book.reigns(job.model), book.monitor(job.key)
    assert state
    if not reigns:
        crown(book, job.model, plan.champion, "found", SYSTEM, "Champion at the first run.", now())
        return plan.champion
    last = reigns[-1]
    # Read again under the write lock: someone may have approved since the pull.
    alias = plan.alias if plan.alias == last.version or not last.applied else job.desk.registry.champion(job.model)
    flagged = [each for each in book.findings(model=job.model, state="open") if each.kind == "alias"]
    if alias == last.version or not last.applied:
        for finding in flagged if last.how != "unapproved" else ():
            end_finding(book, finding, "closed", job.as_of, "The alias is back on the approved version.")
        return last.version
    if alias is None:
        if not flagged:
            open_finding(
                book,
                state,
                "alias",
                MOVED,
                last.version,
                f"The champion alias was deleted from version {last.version}, and the ledger has no approval for that.",
                job.as_of,
            )
        return last.version
    approved = next(reign for reign in reversed(reigns) if reign.how != "unapproved")
    if alias == approved.version:
        crown(book, job.model, alias, "found", SYSTEM, "The alias was moved back to the approved version.", now())
        return alias
    crown(book, job.model, alias, "unapproved", "unknown", "The alias was moved outside govern.", now())
    open_finding(
        book,
        state,
        "alias",
        MOVED,
        alias,
        f"The champion alias was moved from version {last.version} to version {alias}, "
        "and the ledger has no approval for that.",
        job.as_of,
    )
    return alias
