"""Check the ledger's hash chain, the blobs that it names, and the heads kept in MLflow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from govern.errors import DamagedLedger, ServiceError
from govern.governance.recorder import Services
from govern.ledger import chain
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry, LedgerSession, decoded

HEAD = "govern.ledger_head"
"""A tag on each governed model: the number and hash of the ledger's newest event when it was last set."""
MOST_NAMED = 20


@dataclass(frozen=True)
class Verification:
    events: int
    problems: list[str]


def head_number(head: str | None) -> int:
    number = (head or "").partition(":")[0]
    return int(number) if number.isascii() and number.isdigit() and len(number) < 10 else 0


def in_ledger(session: LedgerSession, head: str) -> bool:
    event = session.event(head_number(head))
    return event is not None and event.hash == head.partition(":")[2]


def accepted_breaks(session: LedgerSession, model: str) -> list[str]:
    return [each.payload.head for each in session.entries(model) if isinstance(each.payload, e.BreakAccepted)]


def anchor(services: Services, model: str) -> None:
    """Move the head forward. One that the ledger no longer has is the evidence, and stays until that is accepted."""
    with services.ledger.lock(f"head {model}"):
        kept = services.registry.model(model).tags.get(HEAD)
        with services.ledger.read() as session:
            head, entries = session.head(), session.entries(model)
            whole = not kept or in_ledger(session, kept)
            if not whole and kept not in accepted_breaks(session, model):
                raise ServiceError(
                    f"The ledger lacks the event that MLflow has as the head for '{model}'. Run `govern audit verify`."
                )
        # Another model's events are no reason to write to this one.
        if head and entries and (not whole or entries[-1].seq > head_number(kept)):
            services.registry.tag_model(model, HEAD, f"{head.seq}:{head.hash}")


def _numbers(first: int, last: int) -> str:
    return f"event {first} was" if first == last else f"events {first} to {last} were"


def _walk(session: LedgerSession) -> tuple[list[str], list[Entry]]:
    """The breaks in the chain, and its entries of the present format."""
    problems, entries = [], []
    seq, previous, sound = 0, chain.GENESIS, True
    for event in session.events():
        intact = chain.event_hash(event) == event.hash
        if event.seq != seq + 1:
            problems.append(f"{_numbers(seq + 1, event.seq - 1)} removed.")
        elif event.previous != previous and intact and sound:
            problems.append(
                f"event {seq} was edited and given a new hash: event {event.seq} no longer follows from it."
            )
        if not intact:
            problems.append(f"event {event.seq} ({event.kind}, {event.at}) was edited.")
        elif event.format == e.FORMAT:
            try:
                entries.append(decoded(event))
            except DamagedLedger:
                problems.append(f"event {event.seq} ({event.kind}, {event.at}) cannot be read.")
        seq, previous, sound = event.seq, event.hash, intact
    return problems, entries


def _named_blobs(payload: e.Payload) -> Iterator[tuple[str, str | None]]:
    match payload:
        case e.WindowMeasured(versions=versions):
            for part in versions:
                yield from (("checks", part.summary), ("figures", part.figures), ("histograms", part.evidence))
        case e.WindowJudged(verdicts=verdicts):
            yield "verdicts", verdicts
        case e.ChallengerBuilt(details=details, profile=profile):
            yield from (("test results", details), ("reference figures", profile))
        case e.ChallengerShadowed(gate=gate):
            yield "test results", gate


def _blob_problems(session: LedgerSession, entries: Iterable[Entry]) -> list[str]:
    wanted: dict[tuple[str, str], str] = {}
    for entry in entries:
        for what, digest in _named_blobs(entry.payload):
            if digest:
                wanted[entry.model, digest] = f"the {what} of event {entry.seq} ({entry.payload.KIND})"
        if isinstance(entry.payload, e.EvidenceErased):
            for digest in entry.payload.blobs:
                wanted.pop((entry.model, digest), None)
    problems = []
    for model, digest, data in session.blobs():
        name = wanted.pop((model, digest), None)
        if name and (isinstance(data, str) or chain.blob_digest(data) != digest):
            problems.append(f"{name} were edited.")
    # `retention` may have erased some while this read.
    for entry in session.entries_of(e.EvidenceErased) if wanted else []:
        assert isinstance(entry.payload, e.EvidenceErased)
        for digest in entry.payload.blobs:
            wanted.pop((entry.model, digest), None)
    problems += [f"{name} were removed." for name in wanted.values()]
    if len(problems) > MOST_NAMED:
        problems[MOST_NAMED:] = [f"{len(problems) - MOST_NAMED:,} more stored values were edited or removed."]
    return problems


def _head_problems(session: LedgerSession, model: str, head: str | None, last: int) -> Iterator[str]:
    seq = head_number(head)
    if not head:
        yield f"MLflow has no head for '{model}', so a truncation would not show."
    elif seq > last:
        yield f"{_numbers(last + 1, seq)} truncated from the end: the head on '{model}' is event {seq}."
    elif not in_ledger(session, head):
        yield f"event {seq} is not the one whose hash MLflow holds for '{model}': the chain up to it was rewritten."


def inherited_problems(entries: Iterable[Entry]) -> list[str]:
    """What a migration found altered in the old tables, until someone accepts it."""
    problems: list[str] = []
    for entry in entries:
        if isinstance(entry.payload, e.LedgerMigrated):
            problems += entry.payload.problems
        elif isinstance(entry.payload, e.BreakAccepted):
            problems = []
    return problems


def verify(services: Services, models: Iterable[str]) -> Verification:
    """The whole chain and its blobs, and the heads on `models` and on every other model in the ledger."""
    with services.ledger.read() as session:
        governed = session.models_with(e.RunFinished)
    # The heads are read first, so that a run which ends meanwhile cannot look like a truncation.
    heads = {
        model: services.registry.model(model).tags.get(HEAD)
        for model in sorted({*models, *governed})
        if services.registry.has_model(model)
    }
    with services.ledger.read() as session:
        problems, entries = _walk(session)
        newest = session.head()
        last = newest.seq if newest else 0
        for model, head in heads.items():
            if head or model in governed:
                problems += _head_problems(session, model, head, last)
            problems += inherited_problems(each for each in entries if each.model == model)
        problems += _blob_problems(session, entries) if not problems else []
    return Verification(last, [problem[0].upper() + problem[1:] for problem in dict.fromkeys(problems)])
