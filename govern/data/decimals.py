"""Whether `1,234` is more than a thousand. Each file's column follows its own other numbers, else the setting,
else that file's scores. No other column bears on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from govern.config.task import Task
from govern.data import sql
from govern.data.casts import TWO_WAYS, bare_number
from govern.data.sources.protocol import Column
from govern.data.sources.table import Table, TableFragment
from govern.errors import InputError

ONE_SIDED = 0.95


@dataclass(frozen=True)
class Marks:
    """How many of a column's numbers, in one file, are written each way."""

    points: int = 0
    commas: int = 0
    unsure_points: int = 0
    unsure_commas: int = 0

    @property
    def decimal_comma(self) -> bool | None:
        """None where they do not show it. A stray cell among many that could be either shows nothing."""
        sure, unsure = self.points + self.commas, self.unsure_points + self.unsure_commas
        if not sure or max(self.points, self.commas) < ONE_SIDED * sure or sure < (1 - ONE_SIDED) * unsure:
            return None
        return self.commas > self.points


def _marks(db: sql.Database, relation: str, text: str) -> dict[str, Marks]:
    point = r"regexp_full_match(bare, '[-+]?([\d,]*\.\d+([eE].*)?|\d+(,\d{3}){2,})')"
    comma = r"regexp_full_match(bare, '[-+]?([\d.]*,\d+([eE].*)?|\d+(\.\d{3}){2,})')"
    numbers = f"SELECT part, {bare_number(Column(text, 'VARCHAR'))} AS bare FROM {relation} WHERE NOT malformed"
    counts = db.execute(
        f"SELECT part, count_if(NOT unsure AND {point}), count_if(NOT unsure AND {comma}), "
        "count_if(unsure AND contains(bare, '.')), count_if(unsure AND contains(bare, ',')) "
        f"FROM (SELECT *, regexp_full_match(bare, {TWO_WAYS}) AS unsure FROM ({numbers})) "
        "WHERE bare IS NOT NULL GROUP BY part"
    ).fetchall()
    return {part: Marks(*own) for part, *own in counts}


def _refusal(table: Table, name: str, part: str) -> InputError:
    place = table.first(
        lambda each: f"part = {sql.text(part)} AND regexp_full_match({bare_number(each[name])}, {TWO_WAYS})"
    )
    return InputError(
        f"{place}: column '{name}' has numbers like 1,234 or 1.234, which can be read two ways. "
        "Set `decimal: point` or `decimal: comma`."
    )


def comma_parts(table: Table, fragment: TableFragment, names: Sequence[str], task: Task) -> dict[str, list[str]]:
    """For each of these columns of numbers that is text, the parts in which its decimal mark is a comma."""
    texts = [name for name in names if name in fragment.columns and fragment[name].type == "VARCHAR"]
    if not texts:
        return {}
    tests = ", ".join(f"bool_or(contains({fragment[name].sql}, ','))" for name in texts)
    [answers] = table.db.execute(f"SELECT {tests} FROM {fragment.relation} WHERE NOT malformed").fetchall()
    unsure = [name for name, has_comma in zip(texts, answers, strict=True) if has_comma]
    score = next(iter(task.columns.score.values()))
    # JSON, workbooks and databases have numbers of their own, which no setting changes.
    if score in unsure or (task.decimal == "comma" and fragment.source.all_text):
        unsure = texts
    scores = _marks(table.db, fragment.relation, fragment[score].sql) if unsure and score in texts else {}
    parts: dict[str, list[str]] = {name: [] for name in unsure}
    for name in unsure:
        for part, marks in _marks(table.db, fragment.relation, fragment[name].sql).items():
            given = task.decimal == "comma" if task.decimal else None
            readings = (marks.decimal_comma, given, scores.get(part, Marks()).decimal_comma)
            comma = next((each for each in readings if each is not None), None)
            if comma is None and (marks.unsure_commas or (marks.unsure_points and marks.commas)):
                raise _refusal(table, name, part)
            if comma:
                parts[name].append(part)
    return parts


def with_comma(column: Column, part: str, parts: Sequence[str]) -> Column:
    """`part` is SQL for a row's part."""
    return replace(column, decimal_comma=f"{part} IN ({sql.texts(parts)})") if parts else column


def with_decimal_marks(table: Table, names: Sequence[str], task: Task) -> Table:
    """`names` are the columns that hold numbers."""
    fragments = []
    for each in table.fragments:
        marked = {
            name: with_comma(each[name], "part", own) for name, own in comma_parts(table, each, names, task).items()
        }
        fragments.append(replace(each, columns=each.columns | marked))
    return replace(table, fragments=fragments)
