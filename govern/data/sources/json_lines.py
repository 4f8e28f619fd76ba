"""JSON: an object on each line, or an array of objects. Values are read as text, and nested ones as JSON."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from govern.data import sql
from govern.data.sources.files import Opening, decoding
from govern.data.sources.names import plain, pointer
from govern.data.sources.protocol import Column, SourceFragment, UnreadablePart, file_label

LINES = "newline_delimited"


def _form(opening: Opening, name: str) -> str | None:
    """None for a file with nothing in it."""
    with decoding(name, "JSON"), opening.storage.open_text(name) as file:
        start = file.read(1_000).lstrip()
    if start.startswith("["):
        return "array"
    if start.partition("\n")[0].strip() == "{":
        return "unstructured"
    return LINES if start else None


def _objects(opening: Opening, names: Sequence[str], form: str) -> str:
    """A line that is not JSON is null."""
    return (
        f"read_json_objects({opening.listed(names)}, format='{form}', ignore_errors={form == LINES}, "
        "hive_partitioning=false)"
    )


KeySets = list[list[str]]
"""Each set of keys that some row has."""


def _keys(opening: Opening, names: Sequence[str], form: str) -> dict[str, KeySets]:
    """By file."""
    keys: dict[str, KeySets] = {}

    def scan(some: Sequence[str]) -> None:
        query = f"SELECT DISTINCT {opening.part}, json_keys(json) FROM {_objects(opening, some, form)} ORDER BY ALL"
        for name, own in opening.db.execute(query).fetchall():
            keys.setdefault(name, []).append(own or [])

    opening.together(names, scan)
    for name, own in keys.items():
        if not any(own):
            raise UnreadablePart(f"{file_label(name)}:1: not a JSON object. JSON Lines has one on each line.", name)
    return keys


def _spellings(key_sets: KeySets) -> list[list[str]]:
    """Each column's keys. Those that differ in case or spacing are one column, unless a row has both."""
    by_name: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for own in key_sets for key in own):
        by_name.setdefault(plain(key), []).append(key)
    columns = []
    for keys in by_name.values():
        are_apart = len(keys) > 1 and any(len(set(keys) & set(own)) > 1 for own in key_sets)
        columns += [[key] for key in keys] if are_apart else [keys]
    return columns


def _lines(opening: Opening, name: str) -> list[int]:
    with decoding(name, "JSON"), opening.storage.open_text(name) as file:
        return [number for number, line in enumerate(file, 1) if line.strip()]


def _fragment(opening: Opening, form: str, names: Sequence[str], key_sets: KeySets) -> SourceFragment:
    spellings = _spellings(key_sets)
    used = [keys for keys in spellings if keys[0] in opening.wanted]
    places = {key: at + 1 for at, key in enumerate(key for keys in used for key in keys)}
    pointers, relation, cells = sql.texts(map(pointer, places or [""])), sql.fresh("json"), ""
    for at, keys in enumerate(used):
        cells += f"coalesce({', '.join(f'cells[{places[key]}]' for key in keys)}) AS f{at}, "
    opening.db.execute(
        f"CREATE TABLE {relation} AS SELECT {cells}part, malformed, blank FROM ("
        f"SELECT json_extract_string(json, [{pointers}]) AS cells, {opening.part} AS part, "
        "NOT coalesce(starts_with(json, '{'), false) AS malformed, coalesce(json::VARCHAR = '{}', false) AS blank "
        f"FROM {_objects(opening, names, form)})"
    )
    lines = cache(partial(_lines, opening))

    def line(name: str, nth: int) -> int | None:
        return lines(name)[nth] if form == LINES and nth < len(lines(name)) else None

    columns = {keys[0]: Column(f"f{at}", "VARCHAR", in_json=True) for at, keys in enumerate(used)}
    header = [(keys[0], columns.get(keys[0])) for keys in spellings]
    return SourceFragment(
        relation, header, names, "part", "rowid", "malformed", "blank", textual=True, in_json=True, line=line
    )


def read(opening: Opening, names: Sequence[str]) -> Iterator[SourceFragment]:
    forms: dict[str, list[str]] = {}
    for name in names:
        if form := _form(opening, name):
            forms.setdefault(form, []).append(name)
    for form, same in forms.items():
        keys = _keys(opening, same, form)
        alike: dict[frozenset[str], list[str]] = {}
        for name, own in keys.items():
            alike.setdefault(frozenset(key for each in own for key in each if key in opening.wanted), []).append(name)
        for files in alike.values():
            yield _fragment(opening, form, files, [each for name in files for each in keys[name]])
