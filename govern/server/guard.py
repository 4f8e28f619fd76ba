"""Refuse changes that would move a governed model's champion without an approval in the ledger.

The guard wraps the server's registry store and not its routes, so it covers every route that reaches the store.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED, TEMPORARILY_UNAVAILABLE

from govern.errors import ServiceError
from govern.governance import audit, promotions
from govern.governance.record import ModelRecord
from govern.governance.recorder import read_record
from govern.integrations.registry import CHAMPION, RegisteredModel
from govern.ledger.session import LedgerSession
from govern.ledger.store import Ledger

HOW = "Approve or roll back on its review page, which the version's description links to."


@dataclass(frozen=True)
class Change:
    """A call to the store about a governed model."""

    session: LedgerSession
    record: ModelRecord
    head: str
    arguments: dict[str, Any]


def _same(first: object, second: str | None) -> bool:
    return str(first).strip().lstrip("+0") == second


def _set_alias(change: Change) -> str | None:
    version, approved = change.arguments["version"], promotions.approved(change.record).version
    nothing_left = all(
        each in change.record.deleted for each in (approved, *promotions.earlier_champions(change.record))
    )
    if _same(version, approved) or nothing_left:
        return None
    return f"the ledger has no approval for version {version} as champion. {HOW}"


def _delete_version(change: Change) -> str | None:
    # Only a number can be told not to be the champion's.
    version = str(change.arguments["version"])
    if _same(version, change.record.champion) or not (version.isascii() and version.isdigit()):
        return f"deleting this version would delete the champion alias, and the ledger has no approval for that. {HOW}"
    return None


def _set_head(change: Change) -> str | None:
    session, old, new = change.session, change.head, change.arguments["tag"].value
    if not old or audit.in_ledger(session, old):
        allowed = audit.head_number(new) >= audit.head_number(old)
    else:
        allowed = old in audit.accepted_breaks(session, change.record.model)
    return (
        None if allowed and audit.in_ledger(session, new) else f"{audit.HEAD} may only move forward along the ledger."
    )


Matters = Callable[[dict[str, Any]], bool]
Check = Callable[[Change], str | None]
GUARDED: dict[str, tuple[Matters, Check]] = {
    "set_registered_model_alias": (lambda given: given["alias"].casefold() == CHAMPION, _set_alias),
    "delete_registered_model_alias": (
        lambda given: given["alias"].casefold() == CHAMPION,
        lambda change: f"the ledger has no approval for removing its champion. {HOW}",
    ),
    "delete_model_version": (lambda given: True, _delete_version),
    "delete_registered_model": (
        lambda given: True,
        lambda change: "deleting it would delete its champion. End its record first, with `govern retire`.",
    ),
    "rename_registered_model": (
        lambda given: True,
        lambda change: "under another name its champion would escape the ledger.",
    ),
    "set_registered_model_tag": (lambda given: given["tag"].key.casefold() == audit.HEAD, _set_head),
    "delete_registered_model_tag": (
        lambda given: given["key"].casefold() == audit.HEAD,
        lambda change: f"{audit.HEAD} is what proves its ledger whole.",
    ),
}
"""By store method: whether a call matters, and why it is refused."""


def _refusal(ledger: Ledger, model: Any, check: Check, arguments: dict[str, Any]) -> str | None:
    with ledger.read() as session:
        record = read_record(session, model.name)
        registered = RegisteredModel(model.creation_timestamp, {}, model.tags)
        if not record.promotions or record.retired or not promotions.is_same_model(session, record, registered):
            return None
        return check(Change(session, record, model.tags.get(audit.HEAD, ""), arguments))


def guard(store: Any, ledger: Ledger) -> None:
    def guarded(method: Callable[..., Any], matters: Matters, check: Check) -> Callable[..., Any]:
        @wraps(method)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            given = dict(inspect.signature(method).bind(*arguments, **keywords).arguments)
            if matters(given):
                # The store's own spelling, since some databases match names whatever their case.
                model = store.get_registered_model(given["name"])
                try:
                    why = _refusal(ledger, model, check, given)
                except ServiceError:
                    raise MlflowException(
                        "Refused: govern cannot reach its ledger to look for an approval.", TEMPORARILY_UNAVAILABLE
                    ) from None
                if why:
                    raise MlflowException(f"Refused: '{model.name}' is governed, and {why}", PERMISSION_DENIED)
            return method(*arguments, **keywords)

        return checked

    for name, (matters, check) in GUARDED.items():
        setattr(store, name, guarded(getattr(store, name), matters, check))
