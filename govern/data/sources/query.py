"""A query over files or a lake table, in DuckDB's SQL."""

from collections.abc import Collection, Iterator
from functools import cached_property

from govern.data import sql
from govern.data.sources.names import Wanted, is_offered
from govern.data.sources.protocol import WHOLE, Column, Origin, Part, SourceFragment
from govern.data.sources.syntax import nodes, parsed
from govern.data.sources.table import place_of
from govern.errors import InputError


class Queried:
    """The rows of a query on the table `source`. They are one part, since a query can join any rows."""

    def __init__(self, origin: Origin, query: str) -> None:
        self.origin, self.query, self.label = origin, query.strip().rstrip(";"), f"the query on {origin.label}"

    @cached_property
    def parts(self) -> dict[str, Part]:
        return {WHOLE: Part(str([(name, part.signature) for name, part in self.origin.parts.items()]))}

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        statement = parsed(db, self.query, self.label)
        named = [name for node in nodes(statement) for name in node.get("column_names", ())]
        selects, broken, textual = [], 0, False
        fragments = list(self.origin.fragments(db, Wanted((*wanted.names, *named), everything=True), self.origin.parts))
        if any(node["class"] == "STAR" for node in nodes(statement)):
            _refuse_gaps(fragments, [name for name in wanted.names if not is_offered(name, named)], self.label)
        for fragment in fragments:
            columns = [f"{_own(column)} AS {sql.name(name)}" for name, column in fragment.header if column and name]
            rows = f"FROM {fragment.relation} WHERE NOT {fragment.blank}"
            selects.append(f"SELECT {', '.join(columns)} {rows} AND NOT {fragment.malformed}")
            broken += db.execute(f"SELECT count(*) {rows} AND {fragment.malformed}").fetchall()[0][0]
            textual |= fragment.textual
        if not selects:
            return
        relation = sql.fresh("queried")
        with sql.reading(self.label, "it fails on some value"):
            result = db.sql(f"WITH source AS ({' UNION ALL BY NAME '.join(selects)}) FROM ({self.query}\n)")
            result.project(", ".join(f"#{at + 1} AS f{at}" for at in range(len(result.columns)))).create(relation)
        # Lines that the query could not be given stay in its result as malformed rows, so that they are counted.
        db.execute(f"ALTER TABLE {relation} ADD malformed BOOLEAN DEFAULT false")
        db.execute(f"INSERT INTO {relation} (malformed) SELECT true FROM range({broken})")
        header = [
            (name, Column(f"f{at}", str(kind), field=name))
            for at, (name, kind) in enumerate(zip(result.columns, result.types, strict=True))
        ]
        part = f"CASE WHEN malformed THEN 'malformed' ELSE {sql.text(WHOLE)} END"
        yield SourceFragment(relation, header, [WHOLE], part, "rowid", "malformed", textual=textual)


def _refuse_gaps(fragments: list[SourceFragment], names: list[str], label: str) -> None:
    """A column that `*` passes on would be null for the files that lack it."""
    for name in names:
        lacking = [each for each in fragments if not is_offered(name, [own for own, _ in each.header])]
        if len(lacking) < len(fragments) and (typed := [each for each in lacking if not each.in_json]):
            raise InputError(
                f"{place_of(typed[0].parts[0], label)}: no column '{name}', which other files have. "
                "Restore it, or say in the query what it is."
            )


def _own(column: Column) -> str:
    return f"timezone('UTC', {column.sql})" if column.utc and column.type == "TIMESTAMP" else column.sql
