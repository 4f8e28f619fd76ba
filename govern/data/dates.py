"""SQL that reads a time column however it is spelled, and refuses a spelling that can be read two ways."""

from govern.config.task import Task
from govern.data import casts, sql
from govern.data.sources.table import Table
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
NUMBERED = {"day first": ("%d %m %y", "%d %m %Y"), "month first": ("%m %d %y", "%m %d %Y")}
TWO_WAYS = r"'^\s*(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+\d{2}'"


def moment(table: Table, name: str, day_or_month: str | None) -> str:
    """The column as a naive local timestamp. Times with no offset are taken to be local already."""
    column = table.columns[name]
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return f"{column.sql}::TIMESTAMP"
    if casts.is_number(column):
        return _counted(casts.number(column))
    raw = casts.trimmed(column)
    formats = [*NUMBERED.get(day_or_month or "", ()), *NAMED]
    words = rf"regexp_replace(regexp_replace({raw}, '(\d)(st|nd|rd|th)\b', '\1'), '^(\w+)\.\s*(\w+)\.', '\1 \2 ')"
    words = rf"regexp_replace({words}, '[-/,\s]+', ' ', 'g')"
    count = f"try_cast(replace({raw}, ',', '.') AS DOUBLE)"
    spelled = f"try_strptime({words}, [{sql.texts(day + clock for day in formats for clock in CLOCKS)}])"
    return (
        rf"coalesce(CASE WHEN regexp_matches({raw}, '^\d{{4}}-[^:]*(:[\d:.]*)?$') THEN try_cast({raw} AS TIMESTAMP) "
        rf"WHEN regexp_matches({raw}, '^\d{{4}}-') THEN try_cast(regexp_replace({raw}, ' ([-+])', '\1') "
        f"AS TIMESTAMPTZ)::TIMESTAMP END, {_counted(count)}, "
        f"CASE WHEN year({spelled}) > 1000 THEN {spelled} END)"
    )


def _counted(n: str) -> str:
    """20260131, a spreadsheet's day count, or seconds or milliseconds since 1970: their ranges do not overlap."""
    return (
        f"CASE WHEN {n} BETWEEN 19000101 AND 22001231 THEN try_strptime({n}::BIGINT::VARCHAR, '%Y%m%d') "
        f"WHEN {n} BETWEEN 20000 AND 80000 THEN TIMESTAMP '1899-12-30' + to_seconds(round({n} * 86400)) "
        f"WHEN {n} BETWEEN 1e8 AND 1e10 THEN to_timestamp({n})::TIMESTAMP "
        f"WHEN {n} BETWEEN 1e11 AND 1e13 THEN to_timestamp({n} / 1000)::TIMESTAMP END"
    )


def order(db: sql.Database, table: Table, name: str, task: Task) -> str | None:
    """Whether dates such as 01/02/2026 are day first, by the setting or by what the whole column allows."""
    if (column := table.columns[name]).type != "VARCHAR" or task.date_order:
        return task.date_order
    raw = f"{column.sql}::VARCHAR"
    first, second = (f"regexp_extract({raw}, {TWO_WAYS}, {part})::INT" for part in (1, 2))
    days, months, example = db.execute(
        f"SELECT bool_or({first} > 12), bool_or({second} > 12), "
        f"min(struct_pack(file, value := {raw})) FILTER ({first} <> {second}) "
        f"FROM {table.relation} WHERE regexp_matches({raw}, {TWO_WAYS})"
    ).fetchall()[0]
    if example and days == months:
        problem = "mixes day-first and month-first dates" if days else "could be day first or month first"
        raise InputError(
            f"{table.place(example['file'], name, example['value'])}: column '{name}' {problem}, as in "
            f"'{example['value']}'. Set `date_order: day first` or `date_order: month first`."
        )
    return "month first" if months else "day first"


def refuse_unreadable(db: sql.Database, table: Table, name: str, read: str, *, blank_is_fine: bool = False) -> None:
    column = table.columns[name]
    where = f"{read} IS NULL"
    if blank_is_fine:
        where += f" AND NOT {casts.blank(column)}"
    for file, value in db.execute(
        f"SELECT file, {column.sql}::VARCHAR FROM {table.relation} WHERE {where} LIMIT 1"
    ).fetchall():
        problem = f"holds '{value[:40]}', which is not a date" if value else "is empty"
        raise InputError(f"{table.place(file, name, value)}: column '{name}' {problem}, so the row fits no window.")
