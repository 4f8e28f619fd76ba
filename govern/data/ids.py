"""Ids compare exactly. Where a source has spoilt them, or two sources write them differently, the run says so."""

from govern.data import casts, sql
from govern.data.sources.protocol import Column
from govern.data.sources.table import Table
from govern.errors import InputError

UUID = "'________-____-____-____-____________'"


def as_text(column: Column) -> str:
    """A UUID is the same in either case."""
    text = casts.exact_text(column)
    if column.type == "BLOB":
        is_uuid = f"octet_length({column.sql}) = 16 AND contains({text}, '\\x')"
        return f"CASE WHEN {is_uuid} THEN {column.sql}::UUID::VARCHAR ELSE {text} END"
    if casts.is_number(column):
        return text
    raw = f"{column.sql}::VARCHAR"
    return (
        f"CASE WHEN regexp_full_match({raw}, '[a-z0-9_-]+') THEN {raw} "
        f"WHEN {casts.trimmed(column)} LIKE {UUID} THEN lower({casts.trimmed(column)}) ELSE {text} END"
    )


def are_whole(name: str, *tables: Table) -> bool:
    """Whole numbers are matched as they are, which is faster."""
    return all(casts.is_whole(each[name]) for table in tables for each in table.having(name))


def _rounded(column: Column) -> str:
    if casts.is_float(column):
        return f"abs({column.sql}) >= {2**24 if column.type == 'FLOAT' else 2**53} AND NOT isnan({column.sql})"
    if column.type != "VARCHAR":
        return "false"
    shortened = r"'\s*-?(\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{17,}\.0+)\s*'"
    marked = " OR ".join(f"contains({column.sql}, '{mark}')" for mark in ".+")
    return f"CASE WHEN ({marked}) AND NOT malformed THEN regexp_full_match({column.sql}, {shortened}) END"


def refuse_rounded(table: Table, name: str) -> None:
    if place := table.first(lambda each: _rounded(each[name])):
        raise InputError(
            f"{place}: column '{name}' holds long ids as floating-point numbers, which have lost their last digits. "
            "Write them as text or as integers."
        )


def near_misses(db: sql.Database, ours: str, theirs: str, prefixes: bool) -> int:
    """How many ids have no match in the other relation, but would without case, hyphens and leading zeros. With
    `prefixes`, also without letters that only theirs begin with."""
    loose = "ltrim(replace(trim(lower(id), '{}'), '-', ''), '0')"
    left = f"SELECT {loose} FROM ({ours}) ANTI JOIN ({theirs}) USING (id)"
    near = f"{loose} IN ({left})"
    if prefixes:
        near += rf" OR regexp_replace({loose}, '^\D+0*', '') IN ({left})"
    query = f"SELECT count(DISTINCT id) FROM (FROM ({theirs}) ANTI JOIN ({ours}) USING (id)) WHERE {near}"
    return int(db.execute(query).fetchall()[0][0])


def look_alike(db: sql.Database, ours: str, theirs: str) -> bool:
    """Whether some ids of each have one shape, as `C-12` and `C-345` have."""
    shape = r"regexp_replace(regexp_replace(id::VARCHAR, '\pL+', 'a', 'g'), '\d+', '9', 'g')"
    shape = f"regexp_replace({shape}, '[a9]{{3,}}', 'a9a', 'g')"
    shapes = " INTERSECT ".join(f"SELECT {shape} FROM ({each}) WHERE id IS NOT NULL" for each in (ours, theirs))
    return bool(db.execute(f"{shapes} LIMIT 1").fetchall())
