"""The hash chain over the ledger's events."""

import hashlib
import json
from typing import Any

GENESIS = "0" * 64


def event_hash(event: Any) -> str:
    """Of an `Event`, or of a row with its fields."""
    fields = [event.seq, event.at, event.model, event.kind, event.actor, event.payload, event.previous]
    added = [event.format, event.monitor, event.dated]
    if added != [1, "", ""]:
        fields += added
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def blob_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
