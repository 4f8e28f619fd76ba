"""SQL that reads a column in its role. DuckDB's own guesses turn `007` into 7 and `01/02/26` into the year 2001."""

from typing import Literal

from govern.data import sql
from govern.data.sources.table import Column, Table

Kind = Literal["number", "boolean", "text"]
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "-")
"""Spellings of a missing number, date or label. In a text column only an empty cell is missing."""
SPACES = "' \t\u00a0'"


def is_whole(column: Column) -> bool:
    return column.type.endswith(("INT", "INTEGER"))


def is_number(column: Column) -> bool:
    return is_whole(column) or column.type in ("DOUBLE", "FLOAT") or column.type.startswith("DECIMAL")


def trimmed(column: Column) -> str:
    return f"nullif(trim({column.sql}::VARCHAR, {SPACES}), '')"


def blank(column: Column) -> str:
    return f"coalesce(lower({trimmed(column)}) IN ({sql.texts(BLANKS)}), true)"


def identifier(column: Column) -> str:
    """Text in which 7, 7.0 and "7" agree and 007 keeps its zeros."""
    if is_whole(column):
        return f"{column.sql}::VARCHAR"
    if is_number(column):
        value = number(column)
        return (
            f"CASE WHEN {value} = floor({value}) THEN try_cast({column.sql} AS HUGEINT)::VARCHAR ELSE "
            f"{value}::VARCHAR END"
        )
    value = trimmed(column)
    return (
        f"CASE WHEN ends_with({value}, '0') AND (contains({value}, '.') OR contains({value}, ',')) "
        rf"THEN regexp_replace({value}, '^(-?\d+)(?:\.0+|,0)$', '\1') ELSE {value} END"
    )


def number(column: Column) -> str:
    if is_whole(column) or column.type == "BOOLEAN":
        return f"{column.sql}::DOUBLE"
    if is_number(column):
        return f"nullif({column.sql}::DOUBLE, 'nan')"
    raw = f"{column.sql}::VARCHAR"
    bare = f"replace(regexp_replace({raw}, '[\\s\u00a0\u202f%$€£'']', '', 'g'), '\u2212', '-')"
    bare = rf"regexp_replace({bare}, '^\((.*)\)$', '-\1')"
    thousands = r"'[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?'".format
    digits = (
        f"CASE WHEN comma AND regexp_full_match({bare}, {thousands('.', ',')}) "
        f"THEN replace(replace({bare}, '.', ''), ',', '.') "
        f"WHEN NOT comma AND regexp_full_match({bare}, {thousands(',', '.')}) THEN replace({bare}, ',', '') "
        f"ELSE replace({bare}, ',', '.') END"
    )
    # Moving the point in the text gives the double that the clean file's 0.125 gives; dividing by 100 may not.
    spelled = f"try_cast({digits} || CASE WHEN contains({raw}, '%') THEN 'e-2' ELSE '' END AS DOUBLE)"
    usual = (
        f"try_cast(CASE WHEN NOT comma THEN {raw} WHEN NOT contains({raw}, '.') THEN replace({raw}, ',', "
        "'.') END AS DOUBLE)"
    )
    return f"nullif(coalesce({usual}, {spelled}), 'nan')"


def value(column: Column, kind: Kind) -> str:
    if kind == "text":
        return identifier(column) if is_number(column) else f"{column.sql}::VARCHAR"  # `Reading.rows` trims it
    return number(column) if kind == "number" else f"try_cast({trimmed(column)} AS BOOLEAN)"


def kind_of(db: sql.Database, table: Table, name: str) -> Kind | None:
    """What a column holds, judged by most of its values so that a few broken ones show as broken. None if empty."""
    column = table.columns[name]
    if is_number(column) or column.type == "BOOLEAN":
        return "number" if is_number(column) else "boolean"
    numbers, booleans, codes = db.execute(
        f"SELECT avg(({number(column)} IS NOT NULL)::INT), avg((lower({trimmed(column)}) IN ('true', 'false'))::INT), "
        rf"bool_or(regexp_full_match({trimmed(column)}, '0\d+|\d{{16,}}')) "
        f"FROM (FROM {table.relation} WHERE NOT {blank(column)} LIMIT 500)"
    ).fetchall()[0]
    if numbers is None:
        return None
    return "number" if numbers > 0.9 and not codes else "boolean" if booleans > 0.9 else "text"
