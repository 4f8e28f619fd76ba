"""What one transaction can read and add."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from govern.data.windows import now
from govern.errors import DamagedLedger
from govern.ledger import chain
from govern.ledger.formats.blobs import Codec
from govern.ledger.formats.entries import FORMAT, PAYLOADS, Payload
from govern.ledger.tables import Blob, Cache, Event, OutboxEntry

Value = TypeVar("Value")
SYSTEM = "govern"


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    dated: datetime
    """When it became known, in UTC."""
    model: str
    monitor: str
    """Empty where it is about the model as a whole."""
    actor: str
    payload: Payload
    hash: str = ""


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds") + "Z"


def decoded(event: Any) -> Entry:
    try:
        payload = msgspec.json.decode(event.payload, type=PAYLOADS[event.kind])
        dated = datetime.fromisoformat(event.dated.removesuffix("Z"))
    except (KeyError, ValueError, msgspec.DecodeError):
        raise DamagedLedger(f"event {event.seq} cannot be read") from None
    return Entry(event.seq, dated, event.model, event.monitor, event.actor, payload, event.hash)


class LedgerSession:
    """`known` holds each model's entries as they were last read. The ledger only grows, so sessions share it."""

    def __init__(self, session: Session, known: dict[str, tuple[Entry, ...]] | None = None) -> None:
        self._session = session
        self._known = {} if known is None else known

    def append(
        self, model: str, payload: Payload, monitor: str = "", actor: str = SYSTEM, dated: datetime | None = None
    ) -> Entry:
        head, written = self.head(), now()
        event = Event(
            seq=head.seq + 1 if head else 1,
            at=_stamp(written),
            model=model,
            kind=payload.KIND,
            actor=actor,
            payload=msgspec.json.encode(payload, enc_hook=lambda number: number.item()).decode(),
            previous=head.hash if head else chain.GENESIS,
            format=FORMAT,
            monitor=monitor,
            dated=_stamp(dated or written),
        )
        event.hash = chain.event_hash(event)
        self._session.add(event)
        self._session.flush()
        return decoded(event)  # so that what could not be read back is never committed

    def head(self) -> Event | None:
        return self._session.scalar(select(Event).order_by(Event.seq.desc()).limit(1))

    def event(self, seq: int) -> Event | None:
        return self._session.get(Event, seq)

    def entry(self, seq: int) -> Entry:
        event = self.event(seq)
        if event is None:
            raise DamagedLedger(f"event {seq} is missing")
        return decoded(event)

    def events(self, model: str | None = None) -> Iterable[Event]:
        """As stored, whatever their format."""
        query = select(Event).order_by(Event.seq).execution_options(yield_per=1000)
        return self._session.scalars(query if model is None else query.where(Event.model == model))

    def _entries(self, *conditions: Any, last: bool = False) -> list[Entry]:
        query = select(Event.__table__).where(Event.format == FORMAT, *conditions)
        query = query.order_by(Event.seq.desc()).limit(1) if last else query.order_by(Event.seq)
        return [decoded(row) for row in self._session.execute(query)]

    def entries(self, model: str) -> tuple[Entry, ...]:
        known = self._known.get(model, ())
        # What was read may since have been rolled back, or replaced by a backup.
        if known and self._session.scalar(select(Event.hash).where(Event.seq == known[-1].seq)) != known[-1].hash:
            known = ()
        entries = (*known, *self._entries(Event.model == model, Event.seq > (known[-1].seq if known else 0)))
        self._known[model] = entries
        return entries

    def entries_without(self, kinds: Collection[type[Payload]]) -> list[Entry]:
        """Of every model."""
        return self._entries(Event.kind.not_in([kind.KIND for kind in kinds]))

    def entries_of(self, kind: type[Payload]) -> list[Entry]:
        return self._entries(Event.kind == kind.KIND)

    def models_with(self, kind: type[Payload]) -> set[str]:
        return set(self._session.scalars(select(Event.model).filter_by(kind=kind.KIND).distinct()))

    def latest(self, kind: type[Value]) -> Value | None:
        for entry in self._entries(Event.kind == kind.KIND, last=True):  # type: ignore[attr-defined]
            if isinstance(entry.payload, kind):
                return entry.payload
        return None

    def put(self, model: str, data: bytes) -> str:
        """Store an encoded blob, and return its digest."""
        digest = chain.blob_digest(data)
        if not self._session.scalar(select(Blob.digest).filter_by(model=model, digest=digest)):
            self._session.add(Blob(model=model, digest=digest, data=data))
            self._session.flush()
        return digest

    def find(self, model: str, codec: Codec[Value], digest: str | None) -> Value | None:
        """None if there is no such blob, as after `retention` has erased it."""
        data = self._session.scalar(select(Blob.data).filter_by(model=model, digest=digest)) if digest else None
        return None if data is None else codec.decode(data)

    def get(self, model: str, codec: Codec[Value], digest: str) -> Value:
        value = self.find(model, codec, digest)
        if value is None:
            raise DamagedLedger(f"stored {codec.name.partition('/')[0]} of '{model}' cannot be found")
        return value

    def erase(self, model: str, digests: Collection[str]) -> None:
        for digest in digests:
            self._session.execute(delete(Blob).filter_by(model=model, digest=digest))

    def blobs(self) -> Iterator[tuple[str, str, bytes]]:
        """The model, digest and data of each."""
        query = select(Blob.model, Blob.digest, Blob.data).execution_options(yield_per=50)
        yield from self._session.execute(query)

    def enqueue(self, alert: Entry, monitor: str, channel: str, recipient: str) -> None:
        self._session.add(
            OutboxEntry(
                alert=alert.seq, model=alert.model, monitor=monitor, channel=channel, recipient=recipient, state="due"
            )
        )

    def undelivered(self) -> list[OutboxEntry]:
        query = select(OutboxEntry).filter_by(state="due").order_by(OutboxEntry.id)
        return list(self._session.scalars(query))

    def mark(self, deliveries: Collection[OutboxEntry], state: str, error: str | None = None) -> None:
        chosen = OutboxEntry.id.in_([each.id for each in deliveries])
        self._session.execute(update(OutboxEntry).where(chosen).values(state=state, error=error))

    def cached(self, key: str, kind: type[Value]) -> Value | None:
        """None too where another release left it in another form."""
        data = self._session.scalar(select(Cache.data).filter_by(key=key))
        try:
            return None if data is None else msgspec.msgpack.decode(zlib.decompress(data), type=kind)
        except (zlib.error, msgspec.DecodeError):
            return None

    def cache(self, key: str, value: object) -> None:
        self._session.merge(Cache(key=key, data=zlib.compress(msgspec.msgpack.encode(value), 1)))
