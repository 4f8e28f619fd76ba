"""Check the ledger's hash chain against the heads kept in MLflow."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from govern.errors import ServiceError
from govern.ledger import chain
from govern.ledger.book import Book
from govern.pipeline.desk import Desk

HEAD = "govern.ledger_head"
"""A tag on each governed model: the number and hash of the ledger's newest event when it was last set."""


@dataclass(frozen=True)
class Verification:
    events: int
    problems: list[str]


def in_ledger(book: Book, head: str) -> bool:
    seq, _, digest = head.partition(":")
    event = book.event(int(seq)) if seq.isdigit() and len(seq) < 10 else None
    return event is not None and event.hash == digest


def anchor(desk: Desk, model: str, *, over_a_break: bool = False) -> None:
    """Move the head forward. One that the ledger no longer has stays where it is, since it is the evidence."""
    with desk.ledger.lock(f"head {model}"):
        kept = desk.registry.model_tags(model).get(HEAD)
        with desk.ledger.read() as book:
            head, sound = book.head(), not kept or in_ledger(book, kept)
            # Another model's events are no reason to write to this one.
            current = bool(kept) and sound and not book.has_events_after(model, int(str(kept).partition(":")[0]))
        if not sound and not over_a_break:
            raise ServiceError(
                f"The ledger lacks the event that MLflow has as the head for '{model}'. Run `govern audit verify`."
            )
        if head and not current:
            desk.registry.tag_model(model, HEAD, f"{head.seq}:{head.hash}")


def _numbers(first: int, last: int) -> str:
    return f"event {first} was" if first == last else f"events {first} to {last} were"


def _breaks(book: Book) -> Iterator[str]:
    seq, previous, sound = 0, chain.GENESIS, True
    for event in book.events():
        intact = chain.digest(event) == event.hash
        if event.seq != seq + 1:
            yield f"{_numbers(seq + 1, event.seq - 1)} removed."
        elif event.previous != previous and intact and sound:
            yield f"event {seq} was edited and given a new hash: event {event.seq} no longer follows from it."
        if not intact:
            yield f"event {event.seq} ({event.kind}, {event.at}) was edited."
        seq, previous, sound = event.seq, event.hash, intact


def _disagreements(book: Book, model: str) -> Iterator[str]:
    """Promotions are decided from the timeline, so it must say what the chain says."""
    recorded = []
    for event in (
        each for each in book.events(model) if each.kind.startswith("champion ") and chain.digest(each) == each.hash
    ):
        payload = json.loads(event.payload)
        recorded.append((payload["version"], event.kind.removeprefix("champion "), event.actor, payload["reason"]))
    if recorded != [(each.version, each.how, each.actor, each.reason) for each in book.reigns(model)]:
        yield f"the timeline of champions of '{model}' differs from its events."


def verify(desk: Desk, models: Iterable[str]) -> Verification:
    """The whole chain, and the heads on `models` and on every other model in the ledger."""
    with desk.ledger.read() as book:
        governed = {state.model for state in book.monitors() if book.reigns(state.model)}
    # The heads are read first, so that a run which ends meanwhile cannot look like a truncation.
    heads = {
        model: desk.registry.model_tags(model).get(HEAD)
        for model in sorted({*models, *governed})
        if desk.registry.has_model(model)
    }
    with desk.ledger.read() as book:
        problems, last = list(_breaks(book)), newest.seq if (newest := book.head()) else 0
        for model, head in heads.items():
            seq = int(number) if (number := (head or "").partition(":")[0]).isdigit() else 0
            if not head and model in governed:
                problems.append(f"MLflow has no head for '{model}', so a truncation would not show.")
            elif seq > last:
                problems.append(
                    f"{_numbers(last + 1, seq)} truncated from the end: the head on '{model}' is event {seq}."
                )
            elif head and not in_ledger(book, head):
                problems.append(
                    f"event {seq} is not the one whose hash MLflow holds for '{model}': "
                    "the chain up to it was rewritten."
                )
        problems += (
            [] if problems else [problem for model in sorted(governed) for problem in _disagreements(book, model)]
        )
    return Verification(last, [problem[0].upper() + problem[1:] for problem in dict.fromkeys(problems)])
