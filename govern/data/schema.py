"""A monitor's one schema: the type of each column that has no role, and the names of its categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from govern.config import limits
from govern.config.task import Kind, Task
from govern.data import casts, categories
from govern.data.categories import Spellings
from govern.data.sources.protocol import Column
from govern.data.sources.table import Table, TableFragment
from govern.errors import InputError

Basis = Literal["types", "its use", "the signature", "the reference", "the rows", "the suite", "no values"]
MOSTLY = 0.9
"""A column is of a type if this share of its values are. The rest then show as unreadable."""
MOST_SAMPLED, SAMPLED_ROWS = 20, 50_000
MOST_NAMES = 4 * limits.GROUPS
SIGNED: dict[str, Kind] = {"string": "category", "boolean": "boolean"}
SIGNED |= dict.fromkeys(("integer", "long", "float", "double"), "number")


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    basis: Basis
    numbered: bool = False
    """Its categories are numbers."""


@dataclass(frozen=True)
class Schema:
    types: dict[str, ColumnType] = field(default_factory=dict)
    names: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column and key, the spelling of each category."""
    filled: dict[str, float] = field(default_factory=dict)
    """The share of rows in which each column usually has a value."""

    @property
    def spellings(self) -> Spellings:
        known = {name: self.names.get(name, {}) for name, each in self.types.items() if each.kind == "category"}
        return Spellings(known, {name for name, each in self.types.items() if each.numbered})


@dataclass(frozen=True)
class Census:
    """How many of a column's values are of each sort. The missing are left out."""

    numbers: int = 0
    digits: int = 0
    """Numbers that are digits alone."""
    codes: int = 0
    """Those that a number would not keep whole, such as 007."""
    truths: int = 0
    others: int = 0

    def __add__(self, other: "Census") -> "Census":
        return Census(*(vars(self)[name] + count for name, count in vars(other).items()))

    @property
    def kind(self) -> Kind | None:
        total = self.numbers + self.truths + self.others
        if not total:
            return None
        if self.numbers + self.truths <= MOSTLY * total or (self.codes and self.digits > MOSTLY * self.numbers):
            return "category"
        return "number" if self.numbers > self.truths else "boolean"


def _census(table: Table, fragment: TableFragment, name: str, grouped: bool) -> Census:
    column, rows = fragment[name], f"FROM {fragment.relation} WHERE NOT malformed"
    if casts.is_typed(column):
        any_number = f"SELECT 1 {rows} AND {casts.number(column)} IS NOT NULL LIMIT 1"
        present = name in table.early_numbers[fragment] or table.db.execute(any_number).fetchall()
        count = table.sizes[fragment] if present else 0
        if column.type == "BOOLEAN":
            return Census(truths=count)
        # Groups are told apart by every digit.
        too_long = f"SELECT 1 {rows} AND abs({casts.number(column)}) >= {2**53} LIMIT 1"
        codes = len(table.db.execute(too_long).fetchall()) if grouped and not casts.is_float(column) else 0
        return Census(count, count, codes)
    # Plain numbers are most of the cells, and each is looked at once. The others are first grouped by value.
    text, value = f"{column.sql}::VARCHAR", Column("value", "VARCHAR")
    plain = f"isfinite(try_cast({text} AS DOUBLE)) AND NOT contains({text}, '_')"
    sort = (
        f"CASE WHEN NOT coalesce({plain}, false) THEN {text} WHEN contains({text}, '.') THEN '1.5' "
        f"WHEN length({text}) > 15 OR (starts_with({text}, '0') AND length({text}) > 1) THEN trim({text}) ELSE '1' END"
    )
    truth = f"lower({casts.trimmed(value)}) IN ('true', 'false')"
    number = f"{casts.number(value)} IS NOT NULL AND NOT contains(value, '_') AND NOT {truth}"
    sorts = [number, r"regexp_full_match(value, '\d+')", r"regexp_full_match(value, '0\d+|\d{16,}')", truth, "true"]
    [(numbers, digits, codes, truths, total)] = table.db.execute(
        f"SELECT {', '.join(f'coalesce(sum(n) FILTER ({each}), 0)' for each in sorts)} "
        f"FROM (SELECT {sort} AS value, count(*) AS n {rows} GROUP BY 1) WHERE NOT {casts.blank(value)}"
    ).fetchall()
    if grouped and numbers and _tells_zeros_apart(table, fragment, name):
        return Census(others=total)
    return Census(numbers, digits, codes, truths, total - numbers - truths)


def _tells_zeros_apart(table: Table, fragment: TableFragment, name: str) -> bool:
    """Whether one file has both 1.1 and 1.10, which are then codes."""
    values = f"SELECT DISTINCT part, {fragment[name].sql}::VARCHAR AS value FROM {fragment.relation}"
    codes = rf"FROM ({values}) WHERE regexp_full_match(value, '\d+\.\d*[1-9]0*')"
    query = f"SELECT 1 {codes} GROUP BY part, rtrim(value, '0') HAVING count(*) > 1 LIMIT 1"
    return bool(table.db.execute(query).fetchall())


def _held(table: Table, name: str, basis: Basis, task: Task) -> ColumnType | None:
    """By all the column's values. None if it has none."""
    grouped = name in task.grouping_columns and name not in task.number_columns
    kind = sum((_census(table, each, name, grouped) for each in table.having(name)), Census()).kind
    return kind and ColumnType(kind, basis)


def _as_categories(held: ColumnType | None, kind: Kind, basis: Basis) -> ColumnType:
    return ColumnType(kind, basis, numbered=bool(held and (held.kind == "number" or held.numbered)))


def _settled(
    name: str, task: Task, reference: Table | None, log: Table, signed: Kind | None, before: ColumnType | None
) -> ColumnType:
    declared = task.types.get(name)
    if declared in ("number", "boolean"):
        return ColumnType(declared, "types")
    if name in task.number_columns:
        held = _held(reference or log, name, "the rows", task) if before is None else None
        if held and held.kind == "category" and not _has_numbers(reference or log, name):
            raise InputError(f"{log.label}: column '{name}' must hold numbers, for bands or costs.")
        return ColumnType("number", "its use")
    if before and before.basis == "the signature" and not declared:
        return before
    held = _held(reference, name, "the reference", task) if reference else None
    if not held:
        held = before if before and before.basis == "the rows" else _held(log, name, "the rows", task)
    if declared:
        return _as_categories(held, declared, "types")
    if signed == "category":
        return ColumnType("category", "the signature")
    tables = [table for table in (reference, log) if table]
    if (
        held
        and held.kind == "number"
        and any(each[name].categorical for table in tables for each in table.having(name))
    ):
        return _as_categories(held, "category", held.basis)
    # A log may hold a feature as it was before it was encoded for the model.
    if signed and (not held or held.kind == signed or (signed, held.kind) == ("boolean", "number")):
        return ColumnType(signed, "the signature")
    return held or ColumnType("number", "no values")


def _has_numbers(table: Table, name: str) -> bool:
    return bool(table.first(lambda each: f"{casts.number(each[name])} IS NOT NULL"))


def _counts(table: Table, name: str) -> list[tuple[str, int]]:
    counts = []
    for each in table.having(name):
        values = f"SELECT {each[name].sql}, count(*) AS n FROM {each.relation} WHERE NOT malformed GROUP BY 1"
        commonest = f"{values} ORDER BY n DESC, 1 LIMIT {MOST_NAMES}"
        query = f"SELECT {casts.exact_text(each[name])}, n FROM ({commonest})"
        counts += table.db.execute(query).fetchall()
    return [(text, rows) for text, rows in counts if text is not None]


def _filled(table: Table, names: Sequence[str]) -> dict[str, float]:
    if not names:
        return {}
    samples = []
    for each in table.fragments[:MOST_SAMPLED]:
        present = ", ".join(f"{each[name].sql} IS NOT NULL AS has{at}" for at, name in enumerate(names))
        samples.append(f"(SELECT {present} FROM {each.relation} LIMIT {SAMPLED_ROWS})")
    [shares] = table.db.execute(f"SELECT avg(COLUMNS(*)::INT) FROM ({' UNION ALL '.join(samples)})").fetchall()
    return {name: share or 0.0 for name, share in zip(names, shares, strict=True)}


def _for_a_suite(name: str, tables: Sequence[Table], task: Task) -> ColumnType:
    """As pandas would read it: text, unless every value is a number or a truth."""
    census = sum((_census(table, each, name, False) for table in tables for each in table.having(name)), Census())
    is_plain = census.kind in ("number", "boolean") and not census.others
    return ColumnType(task.types.get(name) or (census.kind if census.kind and is_plain else "text"), "the suite")


def settle(
    task: Task,
    names: Sequence[str],
    for_suite: Sequence[str],
    reference: Table | None,
    log: Table,
    signature: Mapping[str, str],
    before: Schema,
) -> tuple[Schema, Schema]:
    """The schema, and what is to be remembered of it, so that it does not move as the log grows and rotates.

    `signature` has MLflow's name for the type of each of the model's inputs. `before` was remembered.
    """
    types, spelled, common = {}, {}, {}
    for name in names:
        signed = SIGNED.get(signature.get(name, ""))
        types[name] = _settled(name, task, reference, log, signed, before.types.get(name))
        if types[name].kind != "category":
            continue
        grouped = name in task.grouping_columns
        spelled[name], common[name] = dict(before.names.get(name, {})), dict(before.names.get(name, {}))
        for table in filter(None, [reference, log if grouped else None]):
            counts = _counts(table, name)
            categories.learn(spelled[name], counts)
            large = {categories.key(value) for value, rows in counts if grouped and rows >= limits.SMALLEST_GROUP}
            common[name] |= {key: spelled[name][key] for key in large}
    for name in for_suite:
        types.setdefault(name, _for_a_suite(name, list(filter(None, [reference, log])), task))
    filled = {name: before.filled[name] for name in task.other_columns if before.filled.get(name)}
    for table in filter(None, [log, reference]):
        filled |= _filled(table, [name for name in task.other_columns if not filled.get(name) and name in table])
    schema = Schema(types, spelled, filled)
    return schema, replace(schema, names=common)
