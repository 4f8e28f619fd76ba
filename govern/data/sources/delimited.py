"""Text tables. DuckDB reads the cells as text; the header and the separator are found by the wanted columns."""

import csv
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

from govern.data import sql
from govern.data.sources.files import Opening, decoding
from govern.data.sources.names import plain
from govern.data.sources.protocol import Column, SourceFragment, file_label
from govern.errors import InputError

SEPARATORS = ",;\t|\x01 "
TITLE_LINES = 50
LONGEST_LINE = 16_000_000
NUMBER = r"[-+.\deE]*"
WIDEST_SHAPE = 200
REFUSALS = {"runs_on": "a quote is not closed", "reordered": "the header is repeated with its columns in another order"}


@dataclass(frozen=True)
class Layout:
    separator: str
    escape: str
    skip: int
    """The lines before the first row."""
    header: tuple[str, ...]


def header_row(rows: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """The row that names the most wanted columns: how many, how wide it is, and its position negated."""
    scored = ((len(set(map(plain, row)) & set(wanted)), sum(map(bool, row)), -at) for at, row in enumerate(rows))
    return max(scored, key=lambda candidate: (candidate[0], candidate[1] > 1, candidate[2]), default=(0, 0, 0))


def _layout(opening: Opening, name: str) -> Layout | None:
    """None for a file with nothing in it."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    with decoding(name, "CSV", csv.Error), opening.storage.open_text(name) as file:
        lines = list(islice(file, TITLE_LINES))
        tops = {mark: [next(csv.reader([line], delimiter=mark)) for line in lines] for mark in SEPARATORS}
    if not "".join(lines).strip():
        return None
    escape = (
        "\\" if re.search(r'\\"[^,;\t|\r\n"]', "".join(lines)) and not re.search(r'""\w', "".join(lines)) else '"'
    )  # Spark's
    if given := opening.source.header:
        return Layout(min(SEPARATORS, key=lambda mark: abs(len(tops[mark][0]) - len(given))), escape, 0, given)
    headers = {mark: header_row(rows, opening.wanted.columns) for mark, rows in tops.items()}
    mark = max(SEPARATORS, key=lambda mark: (headers[mark][0], mark != " ", headers[mark][1]))
    at = -headers[mark][2]
    return Layout(mark, escape, at + 1, tuple(tops[mark][at]))


def _starts(opening: Opening, layout: Layout, name: str) -> Sequence[int]:
    """The line on which each row starts."""
    starts, read = array("q"), 0
    with opening.storage.open_text(name) as file:
        escape = None if layout.escape == '"' else layout.escape
        rows = csv.reader(islice(file, layout.skip, None), delimiter=layout.separator, escapechar=escape)
        for row in rows:
            if row or len(layout.header) == 1:
                starts.append(layout.skip + read + 1)
            read = rows.line_num
    return starts


def _swallowed(opening: Opening, layout: Layout, name: str) -> str:
    """SQL: whether a cell holds a line that has a row's shape, as when a quote is not closed where it should be."""
    with decoding(name, "CSV", csv.Error), opening.storage.open_text(name) as file:
        rows = csv.reader(islice(file, layout.skip, layout.skip + TITLE_LINES), delimiter=layout.separator)
        sample = [row for row in rows if len(row) == len(layout.header)]
    is_number = [
        all(re.fullmatch(NUMBER, cell) for cell in column) and any(column) for column in zip(*sample, strict=True)
    ]
    anything = rf"[^\n{re.escape(layout.separator)}]*"
    fields = [f'"?{NUMBER}"?' if own else anything for own in is_number]
    if not any(is_number):
        fields = [anything] * len(layout.header)
    if len(fields) < 2 or len(fields) > WIDEST_SHAPE:
        fields = [*fields[:WIDEST_SHAPE], r"[^\n]*"]
    row = sql.text(rf"\n{re.escape(layout.separator).join(fields)}\r?(\n|$)")
    cells = [f"f{at}" for at in range(len(layout.header))]
    broken = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    return f"CASE WHEN {broken} THEN regexp_matches(concat_ws(chr(10) || chr(0), {', '.join(cells)}), {row}) END"


def _query(opening: Opening, layout: Layout, names: Sequence[str], strict: bool) -> str:
    """Without `strict`, lines may be short or long, and may end in any way."""
    cells = [f"f{at}" for at in range(len(layout.header))]
    used = {cell: name for cell, name in zip(cells, layout.header, strict=True) if name in opening.wanted}
    columns = ", ".join(f"{cell}: 'VARCHAR'" for cell in (cells if strict else [*cells, "surplus"]))
    # A spreadsheet's empty row is saved as separators alone, and joined files repeat their header.
    echo = " AND ".join(f"ltrim({cell}, '\ufeff') = {sql.text(name)}" for cell, name in used.items()) or "false"
    empty = f"CASE WHEN {next(iter(used), 'f0')} > '!' THEN false ELSE trim(concat({', '.join(cells)})) = '' END"
    surplus = "NULL::VARCHAR" if strict else "trim(surplus)"
    malformed = f"coalesce({surplus} <> '', false)"
    if opening.source.header:  # nothing else would show that a column has gone
        malformed += f" OR {cells[-1]} IS NULL"
    titles = " AND ".join(f"{cell} IN ({sql.texts(layout.header)})" for cell in used) if len(used) > 1 else "false"
    reads = "".join(f"nullif({cell}, '') AS {cell}, " for cell in used)
    # With a marker for null that no file has, an empty cell differs from one that a short line lacks.
    return (
        f"SELECT {reads}{opening.part} AS part, {malformed} AS malformed, ({titles}) AND NOT ({echo}) AS reordered, "
        f"{surplus} = '' AS trails, {cells[-1]} = '' AS ends_empty, "
        f"{_swallowed(opening, layout, names[0])} AS runs_on, "
        f"{empty} OR coalesce({echo}, false) AS blank "
        f"FROM read_csv({opening.listed(names)}, delim={sql.text(layout.separator)}, quote='\"', "
        f"escape={sql.text(layout.escape)}, skip={layout.skip}, header=false, auto_detect=false, "
        f"columns={{{columns}}}, nullstr=chr(31), strict_mode={strict}, null_padding={not strict}, parallel={strict}, "
        f"max_line_size={2_000_000 if strict else LONGEST_LINE}, hive_partitioning=false)"
    )


def _fragment(opening: Opening, layout: Layout, names: Sequence[str]) -> SourceFragment:
    db, relation = opening.db, sql.fresh("text")

    def load(some: Sequence[str], strict: bool = False) -> None:
        db.execute(f"CREATE OR REPLACE TABLE {relation} AS {_query(opening, layout, some, strict)}")

    # Spark's way of escaping a quote may first show late in a file.
    given = layout
    for escape in dict.fromkeys([given.escape, "\\"]):
        layout = replace(given, escape=escape)
        with suppress(InputError), sql.reading(opening.storage.label):
            load(names, strict=True)
            break
    else:
        layout = given
        opening.together(names, load)
        # A stray separator pushes an empty last cell out of the line. Where most lines trail one, it is a habit.
        odd = (
            f"SELECT part FROM {relation} WHERE NOT blank GROUP BY part "
            "HAVING 2 * count_if(trails) < count(*) AND bool_or(ends_empty AND trails IS NULL)"
        )
        db.execute(f"UPDATE {relation} SET malformed = true WHERE trails AND NOT ends_empty AND part IN ({odd})")
    starts = cache(partial(_starts, opening, layout))

    def line(name: str, nth: int) -> int | None:
        return starts(name)[nth] if nth < len(starts(name)) else None

    for flag, cause in REFUSALS.items():
        firsts = f"SELECT part, min(rowid) FILTER ({flag}) - min(rowid) AS nth FROM {relation} GROUP BY part"
        for name, nth in db.execute(f"{firsts} HAVING nth IS NOT NULL LIMIT 1").fetchall():
            raise InputError(f"{file_label(name)}:{line(name, nth)}: {cause}.")
    header = [
        (name, Column(f"f{at}", "VARCHAR") if name in opening.wanted else None) for at, name in enumerate(layout.header)
    ]
    return SourceFragment(
        relation,
        header,
        names,
        nth="rowid",
        malformed="malformed",
        blank="blank",
        textual=True,
        all_text=True,
        guessed_header=not opening.source.header,
        line=line,
    )


def read(opening: Opening, names: Sequence[str]) -> Iterator[SourceFragment]:
    alike: dict[Layout, list[str]] = {}
    for name in names:
        if layout := _layout(opening, name):
            alike.setdefault(layout, []).append(name)
    return (_fragment(opening, layout, same) for layout, same in alike.items())
