"""SQL that reads a time column however it is spelled, and refuses a spelling that can be read two ways."""

from dataclasses import dataclass

from govern.config.task import Task
from govern.data import casts, sql
from govern.data.sources.protocol import Column
from govern.data.sources.table import Table, place_of
from govern.data.windows import now
from govern.errors import InputError

CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
NAMED = (
    "%d %b %y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %m %d",
    "%Y %b %d",
    "%a %d %b %Y",
    "%b %Y",
    "%A %B %d %Y",
    "%A %d %B %Y",
    "%d%b%Y",
    "%Y %m",
)
NUMBERED = {
    "day first": ("%d %m %y", "%d %m %Y"),
    "month first": ("%m %d %y", "%m %d %Y"),
    "year first": ("%y %m %d",),
}
THREE_NUMBERS = r"'^\s*(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{2,4})'"
A_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
EARLIEST, LATEST = 315_532_800, 4_102_444_800
"""1980 and 2100 in Unix seconds. Between them, no number is a time in two units."""
DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
SHARED_ZONES = ("ACT", "ART", "AST", "BST", "CST", "ECT", "IST", "NST", "SST")
"""Letters that stand for several zones. DuckDB would pick one, and take BST for Bangladesh."""
STRAY = 0.01
"""So small a share of dates in another order is dirt, and says nothing of the rest."""


@dataclass(frozen=True)
class Spelling:
    """What only the whole column can show."""

    formats: tuple[str, ...] = ()
    order: str = "day first"
    dated_hours: bool = True
    """Whether 2026013118 is an hour of 2026, and not a second of 2034."""


def is_typed(column: Column) -> bool:
    return column.type.startswith(("TIMESTAMP", "DATE"))


def is_local(column: Column) -> bool:
    """Whether the column itself can be compared with a local time."""
    return is_typed(column) and not column.utc


def _typed(column: Column) -> str:
    value = column.sql
    if column.type.endswith("_NS"):  # a cast would round a day's last instant up into the next
        make = "make_timestamptz" if "TZ" in column.type else "make_timestamp"
        value = f"{make}(epoch_ns({value}) // 1000)"
    return f"timezone('UTC', {value}::TIMESTAMP)::TIMESTAMP" if column.utc else f"{value}::TIMESTAMP"


def _count(column: Column) -> str:
    return (
        casts.number(column)
        if casts.is_number(column)
        else f"try_cast(replace({casts.trimmed(column)}, ',', '.') AS DOUBLE)"
    )


def _in_unit(column: Column, unit: str) -> str:
    count = _count(column)
    if unit == "spreadsheet":
        return f"TIMESTAMP '1899-12-30' + to_seconds(round({count} * 86400))"
    if unit == "days":
        return f"TIMESTAMP '1970-01-01' + to_seconds(round({count} * 86400))"
    if unit == "nanoseconds":  # too long for a double
        return f"make_timestamptz(try_cast({column.sql} AS BIGINT) // 1000)::TIMESTAMP"
    return f"make_timestamptz(({count} * {10**6 // A_SECOND[unit]})::BIGINT)::TIMESTAMP"


def _between_years(digits: int) -> str:
    return f"BETWEEN {(1900 if digits == 8 else 1980) * 10 ** (digits - 4)} AND {2100 * 10 ** (digits - 4)}"


def _counted(column: Column, spelling: Spelling) -> str:
    """20260131, a spreadsheet's day count, or a count since 1970: each only where it gives a plausible year."""
    count, cases = _count(column), []
    for digits, pattern in DIGITS.items():
        if digits != 10 or spelling.dated_hours:
            cases.append(f"{count} {_between_years(digits)} THEN try_strptime({count}::BIGINT::VARCHAR, '{pattern}')")
    cases.append(f"{count} BETWEEN 29221 AND 73050 THEN {_in_unit(column, 'spreadsheet')}")
    for unit, many in A_SECOND.items():
        cases.append(f"{count} BETWEEN {EARLIEST * many} AND {LATEST * many} THEN {_in_unit(column, unit)}")
    return f"CASE WHEN {' WHEN '.join(cases)} END"


def _iso(text: str) -> str:
    zoned = rf"regexp_replace({text}, '(:\d\d),', '\1.')"
    zoned = rf"regexp_replace({zoned}, ' ?(?:GMT|UTC)?([-+][\d:]+)$| ([Zz])$', '\1\2')"
    return (
        rf"CASE WHEN regexp_matches({text}, '^\d{{4}}-[^:]*(:[\d:.]*)?$') THEN try_cast({text} AS TIMESTAMP) "
        rf"WHEN regexp_matches({text}, '^\d{{4}}-') THEN try_cast({zoned} AS TIMESTAMPTZ)::TIMESTAMP "
        rf"WHEN regexp_matches({text}, '^\d{{8}}T') THEN coalesce(try_strptime({text}, '%Y%m%dT%H%M%S'), "
        f"try_strptime(replace({text}, 'Z', '+00'), '%Y%m%dT%H%M%S%z')::TIMESTAMP) END"
    )


def _in_words(text: str, order: str) -> str:
    words = rf"regexp_replace(regexp_replace({text}, '(\d)(st|nd|rd|th)\b', '\1'), '^(\w+)\.\s*(\w+)\.', '\1 \2 ')"
    words = rf"regexp_replace({words}, '[-/,\s]+', ' ', 'g')"
    patterns = sql.texts(day + clock for day in (*NUMBERED[order], *NAMED) for clock in CLOCKS)
    spelled = f"try_strptime({words}, [{patterns}])"
    return f"CASE WHEN year({spelled}) > 1000 THEN {spelled} END"


def _as_declared(column: Column, pattern: str) -> str:
    if "%" in pattern:
        return f"try_strptime({casts.exact_text(column)}, {sql.text(pattern)})::TIMESTAMP"
    return f"try({_in_unit(column, pattern)})"


def moment(column: Column, spelling: Spelling) -> str:
    """The column as a naive local timestamp, or null. Times with no offset are taken to be local already."""
    if is_typed(column):
        return _typed(column)
    text = casts.trimmed(column)
    if spelling.formats:
        return f"coalesce({', '.join(_as_declared(column, each) for each in spelling.formats)}, {_iso(text)})"
    if casts.is_number(column):
        return _counted(column, spelling)
    return f"coalesce({_iso(text)}, {_counted(column, spelling)}, {_in_words(text, spelling.order)})"


def _refuse_odd_file(table: Table, name: str, numbers: str, month_first: bool) -> None:
    """A file of a few days may not show its own order. In the others' order it would be scattered over the months."""
    month, day = ("first", "second") if month_first else ("second", "first")
    for (part,) in table.db.execute(
        f"SELECT part FROM ({numbers}) GROUP BY part "
        f"HAVING max({day}) <= 12 AND count(DISTINCT {day}) <= 2 AND count(DISTINCT {month}) > 2 LIMIT 1"
    ).fetchall():
        raise InputError(
            f"{place_of(part, table.label)}: column '{name}' seems to have day and month in another order than the "
            "other files. Correct the file, or if it is right set `date_order`."
        )


def _date_order(table: Table, name: str, texts: str) -> str:
    """Of dates such as 01/02/2026, by what the whole column allows."""
    first, second, third = (f"regexp_extract(text, {THREE_NUMBERS}, {at})::INT" for at in (1, 2, 3))
    dates = f"FROM ({texts}) WHERE regexp_matches(text, {THREE_NUMBERS})"
    [(rows, days, months, differ, short_years, firsts, thirds, newer)] = table.db.execute(
        "SELECT count(*), count_if(first > 12), count_if(second > 12), bool_or(first <> second), max(third) <= 31, "
        "count(DISTINCT first), count(DISTINCT third), "
        f"min(first) > max(third) AND max(first) - min(first) <= 1 AND max(first) <= {now().year % 100} "
        f"FROM (SELECT {first} AS first, {second} AS second, {third} AS third {dates})"
    ).fetchall()
    if not rows:
        return "day first"
    if short_years and not months and (newer or thirds > max(firsts, 3)):
        problem, choices = "could have its year first or last", "`year first`, `day first` or `month first`"
    elif differ and min(days, months) >= STRAY * max(days, months):
        problem = "mixes day-first and month-first dates" if days else "could be day first or month first"
        choices = "`day first` or `month first`"
    else:
        _refuse_odd_file(
            table, name, f"SELECT part, {first} AS first, {second} AS second FROM ({dates})", months > days
        )
        return "month first" if months > days else "day first"
    place = table.first(lambda each: f"regexp_matches({each[name].sql}::VARCHAR, {THREE_NUMBERS})")
    raise InputError(f"{place}: column '{name}' {problem}. Set `date_order` to {choices}.")


def _refuse_shared_zone(table: Table, name: str, formats: tuple[str, ...]) -> None:
    letters = "|".join(zone for zone in SHARED_ZONES if not any(zone in each for each in formats))
    ending = sql.text(rf"(?i)\d ?([AP]M )?({letters})\b")
    place = letters and table.first(
        lambda each: "false" if each[name].type != "VARCHAR" else f"regexp_matches({each[name].sql}, {ending})"
    )
    if place:
        raise InputError(
            f"{place}: column '{name}' names its zone by letters that stand for several zones. Set `timezone` to that "
            "zone, and write the letters out in `time_format`, as in '%Y-%m-%d %H:%M:%S BST'."
        )


def spelling_of(table: Table, name: str, task: Task) -> Spelling:
    untyped = [each for each in table.having(name) if not is_typed(each[name])]
    if untyped:
        _refuse_shared_zone(table, name, task.time_format)
    if task.time_format or not untyped:
        return Spelling(task.time_format)
    texts = " UNION ALL ".join(
        f"SELECT part, {each[name].sql}::VARCHAR AS text, {_count(each[name])} AS count "
        f"FROM {each.relation} WHERE NOT malformed"
        for each in untyped
    )
    [(dated,)] = table.db.execute(
        f"SELECT avg((try_strptime(count::BIGINT::VARCHAR, '{DIGITS[10]}') IS NOT NULL)::INT) FROM ({texts}) "
        f"WHERE count {_between_years(10)}"
    ).fetchall()
    in_text = any(not casts.is_number(each[name]) for each in untyped)
    order = task.date_order or (_date_order(table, name, texts) if in_text else "day first")
    return Spelling((), order, dated is None or dated > 0.9)
