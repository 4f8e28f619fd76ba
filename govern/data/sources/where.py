"""`where` over files, lake tables and data frames, in DuckDB's SQL."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from govern.config.task import Task
from govern.data import casts, sql, times
from govern.data.decimals import comma_parts, with_comma
from govern.data.sources.names import Finder, Wanted, is_broken, is_offered
from govern.data.sources.protocol import Column, Origin, Part, SourceFragment
from govern.data.sources.syntax import Node, children, nodes, parsed
from govern.data.sources.table import ABSENT, listed, place_of, table_of
from govern.errors import InputError

MANY = 20
NOW = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")


def _operands(node: Any) -> Iterator[Node]:
    """The columns and constants that a comparison compares, through arithmetic but not through other functions."""
    for child in children(node):
        if not isinstance(child, dict) or "class" not in child or child.get("is_operator"):
            yield from _operands(child)
        elif child["class"] in ("COLUMN_REF", "CONSTANT"):
            yield child


@dataclass(frozen=True)
class Reference:
    """A column that a condition names."""

    name: str
    compared_with: Literal["number", "boolean", "time", "columns"] | None
    """Text is read as the number, truth or time that it is compared with."""


def _stand_in(at: int) -> str:
    return f"govern_{at}_column"


def _references(statement: Node) -> list[Reference]:
    """Each is replaced in the statement by its stand-in."""
    kinds: dict[int, Any] = {}
    for node in nodes(statement):
        if node["type"].startswith("COMPARE_"):
            operands = list(_operands(node))
            literals = {each["literal"]["kind"] for each in operands if "literal" in each}
            if "BOOLEAN" in literals:
                kinds |= dict.fromkeys(map(id, operands), "boolean")
            elif literals & {"INTEGER", "NUMERIC"}:
                kinds |= dict.fromkeys(map(id, operands), "number")
            elif re.search("LESS|GREATER|BETWEEN", node["type"]):
                if any(re.match(r"\d{4}-\d\d-\d\d", each.get("literal", {}).get("text", "")) for each in operands):
                    kinds |= dict.fromkeys(map(id, operands), "time")
                elif not literals and len(operands) > 1:
                    kinds |= dict.fromkeys(map(id, operands), "columns")
    references: list[Reference] = []
    for node in nodes(statement):
        if node["class"] == "COLUMN_REF" and node["column_names"][0].lower() not in NOW:
            references.append(Reference(".".join(node["column_names"]), kinds.get(id(node))))
            node["column_names"] = [_stand_in(len(references) - 1)]
    return references


class Filtered:
    def __init__(self, origin: Origin, where: str, task: Task) -> None:
        self.origin, self.where, self.task, self.label = origin, where, task, origin.label
        # These two are learned from all the parts, which are opened first.
        self._found: set[str] = set()
        self._spellings: dict[str, times.Spelling] = {}

    @property
    def parts(self) -> dict[str, Part]:
        return self.origin.parts

    def _columns(self, db: sql.Database, fragment: SourceFragment, references: list[Reference]) -> list[Column]:
        finder, columns = Finder(db, fragment, self.label), {}
        for name in (each.name for each in references):
            column = finder.column(name)
            if column is None and not (fragment.in_json and name in self._found):
                place = place_of(fragment.parts[0], self.label)
                raise InputError(f"{place}: `where` names no column '{name}'. {listed(name, [fragment])}")
            columns[name] = column or ABSENT
        if numbers := [each.name for each in references if each.compared_with == "number"]:
            names = [*numbers, *self.task.columns.score.values()]
            table = table_of(db, [fragment], names, self.label)
            for name, parts in comma_parts(table, table.fragments[0], names, self.task).items():
                if name in numbers:
                    columns[name] = with_comma(columns[name], fragment.part, parts)
        return [columns[each.name] for each in references]

    def _read(self, column: Column, reference: Reference) -> tuple[str, str]:
        """SQL for the value, and for whether it cannot be read."""
        if column.type != "VARCHAR" or not reference.compared_with:
            return column.sql, "false"
        if reference.compared_with == "columns":
            raise InputError(
                f"{self.label}: `where` would order '{reference.name}' as text, in which 10 comes before 9. "
                f"Cast it, as in {reference.name}::DOUBLE or {reference.name}::TIMESTAMP."
            )
        if reference.compared_with == "time":
            value = times.moment(column, self._spellings[reference.name])
        else:
            value = casts.number(column) if reference.compared_with == "number" else casts.boolean(column)
        return value, f"({value} IS NULL AND NOT {casts.blank(column)})"

    def _refuse_vanished(
        self, db: sql.Database, fragment: SourceFragment, name: str, column: Column, left_out: str
    ) -> None:
        """JSON leaves a key out and says nothing, and the condition would then leave out the rows."""
        rows = (
            f"SELECT {fragment.part} AS file, {fragment.nth} AS place, {column.sql} IS NOT NULL AS has, "
            f"{left_out} AS gone, coalesce(max(place) FILTER (has) OVER (PARTITION BY file), -1) AS last "
            f"FROM {fragment.relation} WHERE NOT {fragment.blank} AND NOT {fragment.malformed}"
        )
        for (part,) in db.execute(
            f"SELECT file FROM ({rows}) GROUP BY file HAVING count_if(gone AND place > last) >= {MANY} "
            "AND count_if(has) >= 0.99 * count_if(place <= last) LIMIT 1"
        ).fetchall():
            raise InputError(
                f"{place_of(part, self.label)}: its last rows have no '{name}', so `where` would leave them out. "
                f"If that is meant, add `AND {name} IS NOT NULL`."
            )

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        statement = parsed(db, f"SELECT ({self.where}\n)", f"{self.label}: `where`")
        references = _references(statement)
        [(condition,)] = db.execute("SELECT json_deserialize_sql(?)", [json.dumps(statement)]).fetchall()
        names = [each.name for each in references]
        if any(each.compared_with == "number" for each in references):  # the scores show a file's decimal mark
            names += self.task.columns.score.values()
        fragments = list(self.origin.fragments(db, replace(wanted, names=(*wanted.names, *names)), parts))
        for fragment in fragments:
            self._found |= {name for name in names if is_offered(name, [own for own, _ in fragment.header])}
        for name in {each.name for each in references if each.compared_with == "time"} - self._spellings.keys():
            self._spellings[name] = times.spelling_of(table_of(db, fragments, [name], self.label), name, self.task)
        for fragment in fragments:
            chosen, doubts = condition.removeprefix("SELECT "), [fragment.malformed]
            finder = Finder(db, fragment, self.label)
            doubts += {is_broken(payload) for each in references if (payload := finder.payload(each.name))}
            columns = self._columns(db, fragment, references)
            for at, column in enumerate(columns):
                value, unreadable = self._read(column, references[at])
                chosen = chosen.replace(_stand_in(at), f"({value})")
                doubts.append(unreadable)
            # A row of which it cannot be told whether it belongs is kept, to be set aside and counted.
            unsure = f"({' OR '.join(doubts)})"
            left_out = f"({fragment.blank} OR NOT ({unsure} OR coalesce({chosen}, false)))"
            with sql.reading(f"{self.label}: `where`", "it fails on some value"):
                db.execute(f"SELECT count_if({left_out}) FROM {fragment.relation}")
            for reference, column in zip(references, columns, strict=True):
                if (fragment.in_json or column.in_json) and not re.search("null|coalesce", self.where, re.I):
                    self._refuse_vanished(db, fragment, reference.name, column, left_out)
            yield replace(fragment, malformed=unsure, blank=left_out)
