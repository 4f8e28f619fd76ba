"""Find a column by its name, or by a path into nested data such as `response.scores[1]`."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from govern.data import sql
from govern.data.sources.protocol import Column, SourceFragment
from govern.errors import InputError


def plain(name: str) -> str:
    """Without the case and spacing that people change."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def paths(name: str) -> Iterator[tuple[str, list[str]]]:
    """Each way to read the name as a column and steps into it. The whole name comes first."""
    yield name, []
    for cut in reversed(list(re.finditer(r"(?<=.)[.\[]", name))):
        if steps := re.findall(r"""[^.\[\]"']+""", name[cut.start() :]):
            yield name[: cut.start()], steps


@dataclass(frozen=True)
class Wanted:
    names: tuple[str, ...]
    everything: bool = False

    @cached_property
    def columns(self) -> set[str]:
        return {plain(column) for name in self.names for column, _ in paths(name)}

    def __contains__(self, column: str) -> bool:
        return self.everything or plain(column) in self.columns


def matches(name: str, among: Sequence[str]) -> list[int]:
    """The positions of the exact name, or else of its other spellings."""
    exact = [at for at, each in enumerate(among) if each == name]
    return exact or [at for at, each in enumerate(among) if plain(each) == plain(name)]


def is_offered(name: str, header: Collection[str]) -> bool:
    """Whether a column has the name, or may hold it."""
    return bool(Wanted((name,)).columns & set(map(plain, header)))


def pointer(key: str) -> str:
    """The JSON pointer of an object's key, or of a place in an array."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def is_broken(payload: Column) -> str:
    """SQL: whether the cell holds text that is not JSON."""
    return f"coalesce(NOT json_valid({payload.sql}) AND trim({payload.sql}) <> '', false)"


def is_nested(column: Column) -> bool:
    return column.type.startswith(("STRUCT", "MAP")) or column.type.endswith("]")


class Finder:
    """Finds the columns of one fragment."""

    def __init__(self, db: sql.Database, fragment: SourceFragment, label: str) -> None:
        self.db, self.label = db, label
        self._by_name: dict[str, list[tuple[str, Column | None]]] = {}
        for name, column in fragment.header:
            self._by_name.setdefault(plain(name), []).append((name, column))

    def spellings(self, name: str) -> list[str]:
        return [own for own, _ in self._by_name.get(plain(name), [])]

    def _own(self, name: str) -> Column | None:
        places = matches(name, self.spellings(name))
        if len(places) > 1:
            raise InputError(f"{self.label}: {len(places)} columns are named '{name}'. Rename all but one.")
        return self._by_name[plain(name)][places[0]][1] if places else None

    def route(self, name: str) -> list[Column]:
        """The column, after those that it lies within. Empty if there is none."""
        for head, steps in paths(name):
            route = [column] if (column := self._own(head)) else []
            for step in steps:
                inner = self._within(route[-1], step) if route else None
                route = [*route, inner] if inner else []
            if route:
                return route
        return []

    def column(self, name: str) -> Column | None:
        route = self.route(name)
        return route[-1] if route else None

    def payload(self, name: str) -> Column | None:
        """The JSON text that the column lies within."""
        return next((each for each in self.route(name)[:-1] if each.type in ("VARCHAR", "JSON")), None)

    def _within(self, column: Column, step: str) -> Column | None:
        if column.type in ("VARCHAR", "JSON", "VARIANT"):
            text = f"{column.sql}::JSON" if column.type == "VARIANT" else column.sql
            return Column(f"try(json_extract_string({text}, {sql.text(pointer(step))}))", "VARCHAR", in_json=True)
        if not is_nested(column):
            return None
        kind, inner = self.db.sqltype(column.type), replace(column, field=None)
        children = kind.children
        if kind.id == "struct":
            places = matches(step, [name for name, _ in children])
            if len(places) != 1:
                return None
            read = f"struct_extract_at({column.sql}, {places[0] + 1})"
            return replace(inner, sql=read, type=str(children[places[0]][1]))
        if kind.id == "map":
            read = f"{column.sql}[try_cast({sql.text(step)} AS {children[0][1]})]"
            return replace(inner, sql=read, type=str(children[1][1]), in_json=True)
        if not step.isdecimal():
            return None
        return replace(inner, sql=f"{column.sql}[{int(step) + 1}]", type=str(children[0][1]))
