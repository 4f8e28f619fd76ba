"""A user's SQL, as DuckDB parses it."""

import json
from collections.abc import Iterator
from typing import Any

from govern.data import sql
from govern.errors import InputError

Node = dict[str, Any]


def parsed(db: sql.Database, statement: str, place: str) -> Node:
    [(text,)] = db.execute("SELECT json_serialize_sql(?)", [statement]).fetchall()
    tree: Node = json.loads(text)
    if tree["error"] or len(tree["statements"]) != 1:
        cause = tree.get("error_message", "it has more than one statement").splitlines()[0].rstrip(".")
        raise InputError(f"{place} cannot be read as SQL: {cause}.")
    return tree


def children(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return list(node.values())
    return node if isinstance(node, list) else []


def nodes(node: Any) -> Iterator[Node]:
    if isinstance(node, dict) and "class" in node:
        yield node
    for child in children(node):
        yield from nodes(child)
