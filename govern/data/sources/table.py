"""A source's wanted columns, each fragment's in that fragment's own types."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from govern.config import limits
from govern.data import casts, sql
from govern.data.sources.names import Finder, Wanted, is_broken, is_nested, is_offered, paths
from govern.data.sources.protocol import Column, Origin, SourceFragment, file_label
from govern.errors import InputError, suggest

ABSENT = Column("NULL::VARCHAR", "VARCHAR")
DERIVED = ("start", "stamp", "problem")
"""Reads that name other reads. They are made in a second step, or DuckDB would compute those again."""


@dataclass(frozen=True, eq=False)
class TableFragment:
    relation: str
    """It has the columns, and `part`, `nth` and `malformed`."""
    columns: dict[str, Column]
    """Without those that these parts lack."""
    source: SourceFragment
    omitted: Collection[str] = ()
    """Paths that none of its payloads has."""

    def can_omit(self, name: str) -> bool:
        """JSON may leave out a key that has no value, so a missing one need not be a missing column."""
        return self[name].in_json if name in self.columns else self.source.in_json or name in self.omitted

    def __getitem__(self, name: str) -> Column:
        return self.columns.get(name, ABSENT)

    def offers(self, name: str) -> bool:
        """Whether it has the column, wanted or not."""
        return is_offered(name, [own for own, _ in self.source.header])


def place_of(part: str, label: str) -> str:
    return file_label(part) if part.startswith("/") or "://" in part else label


def listed(name: str, sources: Sequence[SourceFragment]) -> str:
    """Where a file has no header, its first row is taken for one, and must not be quoted."""
    header, doubtful = [], False
    for source in sources:
        names = [own.strip() for own, _ in source.header if own.strip()]
        is_row = any(re.search(r"^[-+]?\d*[.,]\d+$|^\d{4}-\d\d|^\d{5,}$|@", own) for own in names)
        if source.guessed_header and (is_row or not any(column for _, column in source.header)):
            names, doubtful = [] if is_row else difflib.get_close_matches(name, names, 1, 0.75), True
        header += names
    if doubtful and not header:
        return "If the file has no header, name its columns with `header`."
    return suggest(name, header)


@dataclass(frozen=True, eq=False)
class Table:
    db: sql.Database
    label: str
    fragments: Sequence[TableFragment]

    @cached_property
    def header(self) -> tuple[str, ...]:
        names = (name.strip() for each in self.fragments for name, _ in each.source.header)
        return tuple(dict.fromkeys(filter(None, names)))

    @cached_property
    def sizes(self) -> dict[TableFragment, int]:
        """The rows of each fragment that are not malformed."""
        query = "SELECT count(*) FROM {} WHERE NOT malformed"
        return {each: self.db.execute(query.format(each.relation)).fetchall()[0][0] for each in self.fragments}

    @cached_property
    def early_numbers(self) -> dict[TableFragment, set[str]]:
        """Typed columns with a number in the first rows. In a wide table, a query for each would be slow."""
        found = {}
        for each in self.fragments:
            typed = {name: column for name, column in each.columns.items() if casts.is_typed(column)}
            counts = "".join(f"count({casts.number(column)}), " for column in typed.values())
            head = f"FROM {each.relation} WHERE NOT malformed LIMIT 1000"
            [(*numbers, _)] = self.db.execute(f"SELECT {counts}count(*) FROM ({head})").fetchall()
            found[each] = {name for name, count in zip(typed, numbers, strict=True) if count}
        return found

    def __contains__(self, name: str | None) -> bool:
        return any(name in each.columns for each in self.fragments)

    def having(self, name: str) -> list[TableFragment]:
        return [each for each in self.fragments if name in each.columns]

    def require(self, names: Collection[str], unread: Collection[str] = ()) -> None:
        """Some part must have each. Of the `unread` only the header can tell."""
        if not self.header:
            raise InputError(f"{self.label} is empty.")
        missing = [name for name in names if name not in self]
        missing += [name for name in unread if not is_offered(name, self.header)]
        lines = []
        for name in dict.fromkeys(missing):
            holder = next((head for head, steps in paths(name) if steps and is_offered(head, self.header)), None)
            hint = (
                f"No row has it within '{holder}'."
                if holder
                else listed(name, [each.source for each in self.fragments])
            )
            lines.append(f"{self.label}: no column '{name}'. {hint}")
        if lines:
            raise InputError("\n".join(lines))
        for each in self.fragments:
            if not each.columns:
                self._refuse_stranger(each)

    def require_everywhere(self, names: Collection[str]) -> None:
        for each in self.fragments:
            for name in sorted(set(names) - each.columns.keys()):
                for (part,) in self.db.execute(f"SELECT part FROM {each.relation} LIMIT 1").fetchall():
                    raise InputError(f"{place_of(part, self.label)}: no column '{name}'.")

    def _refuse_stranger(self, fragment: TableFragment) -> None:
        for (part,) in self.db.execute(f"SELECT part FROM {fragment.relation} LIMIT 1").fetchall():
            raise InputError(
                f"{place_of(part, self.label)} has none of the columns. If it has no header, name them with `header`. "
                "If it is not part of the log, leave it out of the path."
            )

    def select(self, reads: Callable[[TableFragment], Mapping[str, str]]) -> str:
        """Each fragment is cast before they are joined, so that no file's types bear on another's values."""
        selects = []
        for each in self.fragments:
            own = reads(each)
            inner = [f"{read} AS {sql.name(name)}" for name, read in own.items() if name not in DERIVED]
            inner += [column.sql for column in each.columns.values()]
            outer = [f"{read} AS {name}" if name in DERIVED else sql.name(name) for name, read in own.items()]
            selects.append(f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {each.relation})")
        return " UNION ALL BY NAME ".join(selects)

    def place(self, part: str, nth: int) -> str:
        """The file and line of a row, as far as they can be told."""
        where = place_of(part, self.label)
        for each in self.fragments:
            source = each.source
            if part in source.parts and source.ordered:
                query = f"SELECT min({source.nth}) FROM {source.relation} WHERE {source.part} = {sql.text(part)}"
                nth -= self.db.execute(query).fetchall()[0][0]
                line = source.line(part, nth) if source.line else None
                return f"{where}:{line}" if line else f"{where}, row {nth + 1:,}"
        return where

    def first(self, condition: Callable[[TableFragment], str]) -> str | None:
        """The place of a row that meets the condition."""
        for each in self.fragments:
            query = f"SELECT part, nth FROM {each.relation} WHERE {condition(each)} LIMIT 1"
            for part, nth in self.db.execute(query).fetchall():
                return self.place(part, nth)
        return None


def _columns(finder: Finder, names: Sequence[str], twins: Mapping[str, set[str]]) -> dict[str, Column]:
    columns = {}
    for name in names:
        # Where one file has both `score` and `Score`, another file's `Score` is not its `score`.
        if set(finder.spellings(name)) & twins[name] and name not in finder.spellings(name):
            continue
        if column := finder.column(name):
            columns[name] = column
    return columns


def _is_in_no_payload(db: sql.Database, source: SourceFragment, name: str, payload: Column) -> bool:
    keys = [step for step in re.split(r"""[.\[\]"']""", name) if step and not step.isdecimal()]
    if len(keys) < 2:
        return False
    holding = f"SELECT 1 FROM {source.relation} WHERE contains({payload.sql}, {sql.text(keys[-1])}) LIMIT 1"
    return not db.execute(holding).fetchall()


def _viewed(db: sql.Database, source: SourceFragment, finder: Finder, columns: dict[str, Column]) -> TableFragment:
    payloads = {name: payload for name in columns if (payload := finder.payload(name))}
    absent = {name for name, payload in payloads.items() if _is_in_no_payload(db, source, name, payload)}
    columns = {name: column for name, column in columns.items() if name not in absent}
    malformed = [source.malformed, *sorted(set(map(is_broken, payloads.values())))]
    reads = "".join(f"{column.sql} AS c{at}, " for at, column in enumerate(columns.values()))
    relation = sql.fresh("source")
    # JSON is parsed once, and not in each pass over the rows.
    db.execute(
        f"CREATE {'TABLE' if payloads else 'VIEW'} {relation} AS SELECT {reads}{source.part}::VARCHAR AS part, "
        f"{source.nth} AS nth, {' OR '.join(malformed)} AS malformed FROM {source.relation} WHERE NOT {source.blank}"
    )
    viewed = {name: replace(column, sql=f"c{at}") for at, (name, column) in enumerate(columns.items())}
    return TableFragment(relation, viewed, source, absent)


def table_of(db: sql.Database, sources: Sequence[SourceFragment], names: Sequence[str], label: str) -> Table:
    """Names match whatever their letter case and spacing, and an exact one wins."""
    sources = sources or [SourceFragment("(SELECT '' AS part, 0 AS nth WHERE false)", [], [], textual=True)]
    for source in sources:
        if len(source.header) > limits.COLUMNS:
            raise InputError(f"{label} has {len(source.header):,} columns. The limit is {limits.COLUMNS:,}.")
    finders = [Finder(db, source, label) for source in sources]
    twins = {}
    for name in names:
        spellings = [each.spellings(name) for each in finders]
        twins[name] = {own for each in spellings if name in each for own in each} - {name}
    fragments = [
        _viewed(db, source, finder, _columns(finder, names, twins))
        for source, finder in zip(sources, finders, strict=True)
    ]
    return Table(db, label, fragments)


def open_table(db: sql.Database, origin: Origin, names: Sequence[str], parts: Collection[str] | None = None) -> Table:
    """With `parts`, just those are read."""
    names = list(dict.fromkeys(names))
    with sql.reading(origin.label):
        sources = list(origin.fragments(db, Wanted(tuple(names)), origin.parts if parts is None else parts))
        return table_of(db, sources, names, origin.label)


def refuse_nested(table: Table, names: Collection[str]) -> None:
    for name in names:
        for column in (each[name] for each in table.having(name)):
            if is_nested(column):
                step = "[0]" if column.type.endswith("]") else ".NAME"
                raise InputError(f"{table.label}: column '{name}' holds several values. Name one, as {name}{step}.")
