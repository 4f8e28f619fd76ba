"""The hash chain over the ledger's events."""

import hashlib
import json

from govern.ledger.tables import Event

GENESIS = "0" * 64


def digest(event: Event) -> str:
    fields = [event.seq, event.at, event.model, event.kind, event.actor, event.payload, event.previous]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()
