"""The timeline of champions, what a change of champion entails, and how MLflow's aliases are kept to it."""

from datetime import datetime

from govern.data.windows import now
from govern.errors import InputError
from govern.governance import audit
from govern.governance.findings import Finding
from govern.governance.record import ModelRecord, Promotion
from govern.governance.recorder import Recorder, Services
from govern.integrations.registry import CHALLENGER, CHAMPION, RegisteredModel
from govern.ledger.formats import entries as e
from govern.ledger.session import SYSTEM, LedgerSession

MOVED = "The champion was changed without approval"


class ForeignModel(InputError):
    """Takes a name whose record in the ledger is about another model."""

    def __str__(self) -> str:
        return (
            f"The ledger's record of '{self.args[0]}' is about another model of that name: one in another MLflow or "
            "workspace, or one that was deleted. Give each MLflow and workspace a ledger of its own. If the old model "
            "is gone, end its record with `govern retire`."
        )


def is_same_model(session: LedgerSession, record: ModelRecord, registered: RegisteredModel) -> bool:
    """A model that was moved to another MLflow has a new time of creation, but still carries this ledger's head."""
    head = registered.tags.get(audit.HEAD)
    if record.located and record.located.created:
        return record.located.created == registered.created or bool(head and audit.in_ledger(session, head))
    return not record.promotions or bool(head)


def approved(record: ModelRecord) -> Promotion:
    """The latest promotion that was not a hand on the alias."""
    return next(each for each in reversed(record.promotions) if each.how != "unapproved")


def earlier_champions(record: ModelRecord) -> list[str]:
    """Where a rollback can go, the nearest first. It never returns to a version that was itself rolled back."""
    stack: list[str] = []
    for promotion in record.promotions:
        if promotion.how == "rolled back":
            while stack and stack[-1] != promotion.version:
                stack.pop()
        if promotion.how != "unapproved" and stack[-1:] != [promotion.version]:
            stack.append(promotion.version)
    return [version for version in dict.fromkeys(reversed(stack)) if version != record.champion]


def _still_breaches(record: ModelRecord, finding: Finding) -> bool:
    monitor = record.monitors[finding.monitor]
    standing, policy = monitor.versions.get(finding.version or ""), monitor.policy
    if monitor.retired or not standing or not policy or not policy.rule(finding.subject):
        return False
    return any(each.rule == finding.subject and each.status != "pass" for each in standing.rules)


def promote(
    recorder: Recorder,
    how: type[e.ChampionChanged],
    version: str,
    reason: str,
    actor: str = SYSTEM,
    identity: e.Identity | None = None,
    at: datetime | None = None,
) -> None:
    """Record a new champion. `set_aliases` moves the alias afterwards, so the next run mends a crash in between."""
    record, at = recorder.record, at or now()
    former = record.champion
    recorder.add(how(reason, identity, version, former, at), actor=actor)
    why = f"Version {version} became champion."
    waiting = record.waiting
    if waiting and how is not e.ChampionUnapproved and waiting.built.parent != version:
        recorder.add(e.ChallengerEnded(waiting.version, "superseded", why))
    for finding in record.open_findings():
        if finding.kind == "alias":
            recorder.end_finding(finding, "closed", why, record.local(at))
        elif former and finding.version == former != version:
            recorder.end_finding(finding, "superseded", why, record.local(at, finding.monitor))
    latest = {(each.monitor, each.subject): each for each in record.findings.values() if each.version == version}
    for finding in latest.values():
        if finding.kind == "breach" and finding.state == "superseded" and _still_breaches(record, finding):
            recorder.add(e.FindingReopened(finding.id), finding.monitor)


def observe(recorder: Recorder, registered: RegisteredModel, versions: set[str], as_of: datetime) -> None:
    """Record what was done in MLflow behind the ledger's back. The caller holds the lock of the model's aliases."""
    record, alias = recorder.record, registered.aliases.get(CHAMPION)
    if not record.promotions:
        assert alias
        promote(recorder, e.ChampionFound, alias, "Champion at the first run.")
        return
    known = {*(each.version for each in record.promotions), *record.challengers}
    for version in sorted(known - versions - record.deleted):
        recorder.add(e.VersionDeleted(version))
    if record.waiting and record.waiting.version in record.deleted:
        recorder.add(e.ChallengerEnded(record.waiting.version, "deleted", "It was deleted in MLflow."))
    champion = record.promotions[-1]
    if record.alias_due and champion.version not in record.deleted:
        return
    if alias is None:
        what = "was deleted in MLflow" if champion.version in record.deleted else "lost the champion alias"
        _flag(recorder, champion.version, f"Version {champion.version} {what}", as_of)
    elif alias != champion.version and alias == approved(record).version:
        promote(recorder, e.ChampionFound, alias, "The alias was moved back to the approved version.")
    elif alias != champion.version or champion.how == "unapproved":
        if alias != champion.version:
            promote(recorder, e.ChampionUnapproved, alias, "The alias was moved outside govern.", "unknown")
        moved = f"The champion alias was moved from version {approved(record).version} to version {alias}"
        _flag(recorder, alias, moved, as_of)
    else:
        for finding in record.open_findings(kind="alias"):
            recorder.end_finding(finding, "closed", "The alias is back on the approved version.", as_of)


def _flag(recorder: Recorder, version: str, what: str, as_of: datetime) -> None:
    account = e.Account(MOVED, f"{what}, and the ledger has no approval for that.", "breach")
    recorder.open_finding("", "alias", account, as_of, version)


def set_aliases(services: Services, model: str) -> None:
    """Make MLflow's aliases say what the ledger says."""
    with services.ledger.lock(f"aliases {model}"):
        record = services.record(model)
        if record.alias_due and record.champion and record.champion not in record.deleted:
            services.registry.set_alias(model, CHAMPION, record.champion)
            with services.ledger.write() as session:
                # It is as old as the promotion that it completes.
                session.append(model, e.AliasSet(record.champion), dated=session.entries(model)[-1].dated)
        if not record.challengers:
            return
        wanted = record.waiting.version if record.waiting else None
        current = services.registry.alias(model, CHALLENGER)
        # An alias that points at the team's own version may be serving traffic.
        if wanted != current and (current is None or current in record.challengers):
            services.registry.set_alias(model, CHALLENGER, wanted)
