"""Which outcome and decision values mean which class. Every way into govern settles that here."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from govern.config import limits
from govern.config.task import Task
from govern.config.values import label
from govern.data import casts, categories, sql
from govern.data.rows import UNKNOWN_LABEL, UNLABELLED
from govern.data.sources.table import Table, TableFragment
from govern.errors import InputError, suggest

MOST_VALUES, PLENTY = 1_000, 1_000
SAME = {"true": "1", "false": "0", "+1": "1"}
YES, NO = ("1", "yes", "y"), ("0", "no", "n")
MAY_BE_A_CLASS = ("none", "-")
"""People write these for "nothing happened" as well as for "not known"."""

Counts = Mapping[str, int]


def key(value: Any) -> str:
    text = categories.key(label(value))
    return SAME.get(text, text)


def values(table: Table, name: str) -> Counts:
    """The column's values as written, with their counts, most common first."""
    counts: Counter[str] = Counter()
    for each in table.having(name):
        raw = each[name].sql
        own = table.db.execute(
            f"SELECT {raw}::VARCHAR, count(*) FROM {each.relation} WHERE {raw} IS NOT NULL AND NOT malformed "
            f"GROUP BY {raw} ORDER BY 2 DESC, 1 LIMIT {MOST_VALUES + 1}"
        ).fetchall()
        counts.update(dict(own))
    if len(counts) > MOST_VALUES:
        raise InputError(f"{table.label}: column '{name}' holds over {MOST_VALUES:,} different values, so not labels.")
    return dict(counts.most_common())


def _is_common(rows: int, counts: Counts) -> bool:
    """A rare value may be a customer's cell that slipped into the column, and is never quoted."""
    return rows >= max(2, min(limits.SMALLEST_GROUP, sum(counts.values()) / 5))


def _choices(word: str, counts: Counts) -> str:
    near = difflib.get_close_matches(key(word), map(key, counts), cutoff=0.8)
    quotable = [label(value) for value, rows in counts.items() if _is_common(rows, counts) or key(value) in near]
    return f" {suggest(word, quotable)}" if quotable else ""


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    """By class number. For a binary model: the negative, then the positive."""
    codes: dict[str, int]
    decisions: dict[str, int]
    otherwise: int
    """The decision meant by a value that `decisions` lacks."""
    missing: frozenset[str]

    def outcome(self, fragment: TableFragment, name: str, seen: Counts) -> str:
        return self._coded(fragment, name, seen, self.codes, UNKNOWN_LABEL)

    def decision(self, fragment: TableFragment, name: str, seen: Counts) -> str:
        return self._coded(fragment, name, seen, self.decisions, self.otherwise)

    def require_decisions(self, seen: Counts, place: str) -> None:
        keys = set(map(key, seen)) - self.missing
        if keys and self.otherwise == UNKNOWN_LABEL and not keys & set(self.decisions):
            raise InputError(
                f"{place} holds decisions that are not outcome labels. Name the ones that mean a positive decision "
                f"with `flagged`.{_choices('', seen)}"
            )
        flagged = [word for word, code in self.decisions.items() if code == 1]
        is_sure = sum(seen.values()) >= PLENTY or any(difflib.get_close_matches(word, keys, 1, 0.8) for word in flagged)
        if self.otherwise == 0 and len(keys) > 1 and is_sure and not keys & set(flagged):
            raise InputError(f"{place} never holds a decision named under `flagged`.{_choices(flagged[0], seen)}")

    def _coded(self, fragment: TableFragment, name: str, seen: Counts, codes: dict[str, int], otherwise: int) -> str:
        column, cases = fragment[name], ""
        for value in seen:
            code = codes.get(key(value), UNLABELLED if key(value) in self.missing else otherwise)
            if not casts.is_typed(column):
                cases += f" WHEN {column.sql}::VARCHAR = {sql.text(value)} THEN {code}"
                continue
            typed = f"try_cast({sql.text(value)} AS {column.type})"
            cases += f" WHEN {column.sql} = {typed} AND {typed}::VARCHAR = {sql.text(value)} THEN {code}"
        return f"(CASE WHEN {column.sql} IS NULL THEN {UNLABELLED}{cases} ELSE {otherwise} END)::TINYINT"


def _by_key(seen: Sequence[Counts]) -> tuple[dict[str, str], Counter[str]]:
    """Each label's spelling, the commonest of the most trusted source first; and its rows."""
    spelled: dict[str, str] = {}
    rows: Counter[str] = Counter()
    for counts in seen:
        totals: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for value, count in counts.items():
            totals[key(value)] += count
            spellings.setdefault(key(value), label(value))
        for common, _ in totals.most_common():
            spelled.setdefault(common, spellings[common])
        rows += totals
    return spelled, rows


def _synonyms(word: str) -> tuple[str, ...]:
    """A lone letter may stand for anything, so only a whole word has them."""
    return next((words for words in (YES, NO) if word in words[:2]), (word,))


def _is_mistyped(positive: str, other: str) -> bool:
    """One class alone is a fair sample of a rare event, unless it is the event's label with another ending."""
    shorter, longer = sorted((positive, other), key=len)
    return len(shorter) > 3 and longer.startswith(shorter) and len(longer) - len(shorter) <= 2


def _refuse_unclear_blank(task: Task, every: dict[str, str], rows: Counts, others: list[str], place: str) -> None:
    if task.negative or task.positives_only or (others and others[0] in (*YES, *NO)):
        return
    for word in MAY_BE_A_CLASS:
        declared = word in map(key, (*task.missing, task.positive or ""))
        if word in every and not declared and rows[word] > max((rows[each] for each in others), default=0):
            raise InputError(
                f"{place} holds '{word}', which may mean that there was no event or that the outcome is not known. "
                f"Set `negative: '{word}'` or `missing: '{word}'`."
            )


def resolve(task: Task, seen: Sequence[Counts], place: str) -> Labels:
    """`seen` holds the values of each source of outcomes, the most trusted first."""
    every, rows = _by_key(seen)
    declared = {key(name) for name in (*task.classes, *task.negative, task.positive or "1")}
    missing = frozenset({*casts.BLANKS, *map(key, task.missing)} - declared)
    spelled = {word: name for word, name in every.items() if word not in missing}
    counts = {name: rows[word] for word, name in spelled.items()}
    if task.classes:
        codes = {key(name): at for at, name in enumerate(task.classes)}
        if len(codes) < len(task.classes):
            raise InputError("two classes under `score` differ only in case or spacing, and labels do not.")
        if spelled and not set(spelled) & set(codes):
            raise InputError(f"{place} holds none of the classes named under `score`.{_choices('', counts)}")
        return Labels(task.classes, codes, codes, UNKNOWN_LABEL, missing)

    positive = key(task.positive or "1")
    events = set(_synonyms(positive)) - set(map(key, task.negative))
    others = [word for word in spelled if word not in events]
    common = [word for word in others if _is_common(rows[word], counts)]
    if (
        task.positive is None
        and others
        and others[0] != "0"
        and (common or not events & set(spelled) or len(others) > 1)
    ):
        raise InputError(f"{place} is not 0/1 or true/false, so set `positive`.{_choices('', counts)}")
    if task.positive and others and not events & set(spelled):
        undeclared = [word for word in others if word not in declared]
        rivals = [word for word in undeclared if word in common or not common]
        if len(rivals) > (0 if task.negative else 1) or any(_is_mistyped(positive, word) for word in undeclared):
            hint = _choices(task.positive, counts)
            raise InputError(f"{place} never holds the positive label '{task.positive}'.{hint}")
    _refuse_unclear_blank(task, every, rows, others, place)
    negatives = [key(name) for name in task.negative] or (["0"] if task.positive is None else others[:1])
    codes = {word: 0 for each in negatives for word in _synonyms(each)} | dict.fromkeys(events, 1)
    negative = "other"
    if negatives and (task.negative or negatives[0] in (*common, *YES, *NO)):
        negative = spelled.get(negatives[0], negatives[0])
    names = (negative, next((spelled[word] for word in spelled if word in events), task.positive or "1"))
    if task.flagged:
        flagged = {word: 1 for name in task.flagged for word in _synonyms(key(name))}
        return Labels(names, codes, flagged, 0, missing - set(MAY_BE_A_CLASS))
    return Labels(names, codes, dict.fromkeys(NO, 0) | dict.fromkeys(YES, 1) | codes, UNKNOWN_LABEL, missing)


def position(classes: Sequence[Any], positive: Any) -> int | None:
    """Where the event is among a model's classes, if their names tell."""
    events = _synonyms(key("1" if positive is None else positive))
    return next((at for at, name in enumerate(classes) if key(name) in events), None)
