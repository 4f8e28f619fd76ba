"""SQL that reads a column as a number, a truth or a name. What cannot be read is null here, and is counted later."""

from govern.data import sql
from govern.data.categories import FALSE, TRUE
from govern.data.sources.protocol import Column

BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "-", "\\n")
"""Spellings of a missing number, date or label. In a text column only an empty cell, or Hive's `\\N`, is missing."""
SPACES = "' \t\r\u00a0\u202f'"
TWO_WAYS = r"'[-+]?[1-9]\d{0,2}[.,]\d{3}'"
"""`1,234` and `1.234`. Every other number shows which of its marks is the decimal one."""


def is_whole(column: Column) -> bool:
    return column.type.endswith(("INT", "INTEGER"))


def is_float(column: Column) -> bool:
    return column.type in ("DOUBLE", "FLOAT")


def is_number(column: Column) -> bool:
    return is_whole(column) or is_float(column) or column.type.startswith("DECIMAL")


def is_typed(column: Column) -> bool:
    """Whether each of its values is a number or a truth."""
    return is_number(column) or column.type == "BOOLEAN"


def trimmed(column: Column) -> str:
    return f"nullif(trim({column.sql}::VARCHAR, {SPACES}), '')"


def blank(column: Column) -> str:
    return f"coalesce(lower({trimmed(column)}) IN ({sql.texts(BLANKS)}), true)"


def exact_text(column: Column) -> str:
    """Text in which 7, 7.0 and "7" agree and 007 keeps its zeros. No digit is lost."""
    if is_whole(column):
        return f"{column.sql}::VARCHAR"
    if is_float(column):
        whole = f"try_cast({column.sql} AS HUGEINT)::VARCHAR"
        other = f"CASE WHEN NOT isnan({column.sql}) THEN {column.sql}::VARCHAR END"
        return f"coalesce(CASE WHEN {column.sql} % 1 = 0 THEN {whole} END, {other})"
    if is_number(column):
        return rf"regexp_replace({column.sql}::VARCHAR, '(\.\d*[1-9])0+$|\.0+$', '\1')"
    value = f"nullif({trimmed(column)}, '\\N')"
    return (
        rf"CASE WHEN regexp_full_match({column.sql}::VARCHAR, '[\w-]+') THEN {column.sql}::VARCHAR "
        f"WHEN ends_with({value}, '0') AND (contains({value}, '.') OR contains({value}, ',')) "
        rf"THEN regexp_replace({value}, '^(-?\d+)(?:\.0+|,0)$', '\1') ELSE {value} END"
    )


def bare_number(column: Column) -> str:
    """Without currency, percent sign, brackets and the spaces between thousands."""
    bare = f"trim(replace(regexp_replace({column.sql}::VARCHAR, '[%$€£]', '', 'g'), '\u2212', '-'), {SPACES})"
    bare = f"regexp_replace({bare}, '[ \u00a0\u202f\u2019''](\\d{{3}})', '\\1', 'g')"
    return rf"regexp_replace({bare}, '^\(\s*(.*?)\s*\)$', '-\1')"


def number(column: Column) -> str:
    """A 32-bit float is widened as it is."""
    return (
        f"nullif({number_or_nan(column)}, 'nan')" if is_float(column) or not is_typed(column) else number_or_nan(column)
    )


def number_or_nan(column: Column) -> str:
    """The same in half the time, since `nullif` computes its value twice."""
    if is_whole(column) or is_float(column) or column.type == "BOOLEAN":
        return f"{column.sql}::DOUBLE"
    raw, bare, comma = f"{column.sql}::VARCHAR", bare_number(column), column.decimal_comma
    if is_number(column):
        return f"{raw}::DOUBLE"
    grouped = r"'[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?'".format
    digits = (
        f"CASE WHEN regexp_full_match({bare}, {TWO_WAYS}) AND contains({bare}, ',') = ({comma}) "
        f"THEN replace({bare}, ',', '.') "
        f"WHEN regexp_full_match({bare}, {grouped('.', ',')}) THEN replace(replace({bare}, '.', ''), ',', '.') "
        f"WHEN regexp_full_match({bare}, {grouped(',', '.')}) THEN replace({bare}, ',', '') "
        f"WHEN lower({bare}) = 'true' THEN '1' WHEN lower({bare}) = 'false' THEN '0' "
        f"ELSE replace({bare}, ',', '.') END"
    )
    # Moving the point in the text gives the double that the clean file's 0.125 gives; dividing by 100 may not.
    spelled = f"try_cast({digits} || CASE WHEN contains({raw}, '%') THEN 'e-2' ELSE '' END AS DOUBLE)"
    usual = f"CASE WHEN NOT ({comma}) THEN {raw} WHEN NOT contains({raw}, '.') THEN replace({raw}, ',', '.') END"
    return f"coalesce(try_cast({usual} AS DOUBLE), CASE WHEN {raw} <> '' THEN {spelled} END)"


def as_written(column: Column) -> str:
    """A number, with a 32-bit 0.7 read as 0.7 and not as 0.69999999. It is slower than `number`."""
    return f"nullif({column.sql}::VARCHAR::DOUBLE, 'nan')" if column.type == "FLOAT" else number(column)


def boolean(column: Column) -> str:
    if column.type == "BOOLEAN":
        return column.sql
    word = f"lower({exact_text(column)})"
    return f"CASE WHEN {word} IN ({sql.texts(TRUE)}) THEN true WHEN {word} IN ({sql.texts(FALSE)}) THEN false END"
