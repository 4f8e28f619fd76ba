"""What the ledger stores, field by field, apart from the classes that hold it in memory.

Every name here is part of a released format. Decoding refuses a missing or unknown field, so a rename cannot pass
unnoticed. To change one, raise the format's number and keep reading the old one, or migrate it.
"""

import hashlib
import json
from typing import Any

import msgspec


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


def digest(*parts: Any) -> str:
    """A short, stable name for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]
