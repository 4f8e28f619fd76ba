"""Refuse changes that would move a governed model's champion without an approval in the ledger.

The guard wraps the server's registry store and not its routes, so it covers every route that reaches the store.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED, TEMPORARILY_UNAVAILABLE

from govern.errors import ServiceError
from govern.integrations.registry import CHAMPION
from govern.ledger.book import Book
from govern.ledger.store import Ledger
from govern.pipeline.audit import HEAD, in_ledger

HOW = "Approve or roll back on its review page, which the version's description links to."


def _same(first: object, second: str) -> bool:
    return str(first).strip().lstrip("+0") == second


def _set_alias(book: Book, model: str, given: dict[str, Any]) -> str | None:
    approved = next(each for each in reversed(book.reigns(model)) if each.how != "unapproved")
    if not _same(given["version"], approved.version):
        return f"the ledger has no approval for version {given['version']} as champion. {HOW}"
    return None


def _delete_version(book: Book, model: str, given: dict[str, Any]) -> str | None:
    # Only a number can be told not to be the champion's.
    if (
        _same(given["version"], book.reigns(model)[-1].version)
        or not str(given["version"]).isascii()
        or not str(given["version"]).isdigit()
    ):
        return f"deleting this version would delete the champion alias, and the ledger has no approval for that. {HOW}"
    return None


def _set_tag(book: Book, model: str, given: dict[str, Any]) -> str | None:
    value = given["tag"].value
    newest = in_ledger(book, value) and int(value.partition(":")[0]) >= int(given["head"].partition(":")[0] or 0)
    accepted = (
        in_ledger(book, value)
        and not in_ledger(book, given["head"])
        and any(given["head"] in each.payload for each in book.events(model, "break accepted"))
    )
    return (
        None
        if (newest and (not given["head"] or in_ledger(book, given["head"]))) or accepted
        else f"{HEAD} may only move forward along the ledger."
    )


Check = Callable[[Book, str, dict[str, Any]], str | None]
GUARDED: dict[str, tuple[Callable[[dict[str, Any]], bool], Check]] = {
    "set_registered_model_alias": (lambda given: given["alias"].casefold() == CHAMPION, _set_alias),
    "delete_registered_model_alias": (
        lambda given: given["alias"].casefold() == CHAMPION,
        lambda *_: f"the ledger has no approval for removing its champion. {HOW}",
    ),
    "delete_model_version": (lambda given: True, _delete_version),
    "delete_registered_model": (
        lambda given: True,
        lambda *_: "deleting it would delete its champion, and the ledger has no approval for that.",
    ),
    "rename_registered_model": (
        lambda given: True,
        lambda *_: "under another name its champion would escape the ledger.",
    ),
    "set_registered_model_tag": (lambda given: given["tag"].key.casefold() == HEAD, _set_tag),
    "delete_registered_model_tag": (
        lambda given: given["key"].casefold() == HEAD,
        lambda *_: f"{HEAD} is what proves its ledger whole.",
    ),
}
"""By store method: whether a call matters, and why it is refused."""


def guard(store: Any, ledger: Ledger) -> None:
    def guarded(
        method: Callable[..., Any], matters: Callable[[dict[str, Any]], bool], check: Check
    ) -> Callable[..., Any]:
        @wraps(method)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            given = dict(inspect.signature(method).bind(*arguments, **keywords).arguments)
            if matters(given):
                # The store's own spelling, since some databases match names whatever their case.
                model = store.get_registered_model(given["name"])
                try:
                    with ledger.read() as book:
                        why = book.reigns(model.name) and check(
                            book, model.name, given | {"head": model.tags.get(HEAD, "")}
                        )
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
