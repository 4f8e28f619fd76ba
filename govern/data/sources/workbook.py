"""A sheet of an xlsx workbook: the named one, or else the one that has the wanted columns."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from govern.data import sql
from govern.data.sources.delimited import TITLE_LINES, header_row
from govern.data.sources.files import Opening, decoding
from govern.data.sources.protocol import Column, SourceFragment, file_label
from govern.errors import InputError, suggest


def _sheets(opening: Opening, name: str) -> dict[str, list[list[Any]]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(f"{file_label(name)}: to read xlsx, install govern with the `xlsx` extra.") from None
    named = opening.source.sheet
    with decoding(name, "an xlsx workbook", CalamineError), opening.storage.open(name) as file:
        book = CalamineWorkbook.from_filelike(file)
        if named is not None and named not in book.sheet_names:
            raise InputError(f"{file_label(name)}: no sheet '{named}'. {suggest(named, book.sheet_names)}")
        return {
            sheet: book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in ([named] if named else book.sheet_names)
        }


def _text(cell: Any, beside_commas: bool) -> str:
    """Beside text with decimal commas, the number 1.234 is written 1.2340 so that its point marks no thousands."""
    text = str(cell)
    return text + "0" if beside_commas and isinstance(cell, float) and re.search(r"\.\d{3}$", text) else text


def _fragment(opening: Opening, name: str) -> SourceFragment:
    sheets, headers = _sheets(opening, name), {}
    for sheet, rows in sheets.items():
        headers[sheet] = header_row(([*map(str, row)] for row in rows[:TITLE_LINES]), opening.wanted.columns)
    most = max(named for named, _, _ in headers.values())
    best = [sheet for sheet in sheets if headers[sheet][0] == most]
    if len(best) > 1 and most:
        raise InputError(
            f"{file_label(name)}: sheets {', '.join(best)} all have the columns. "
            "Choose one, as {path: ..., sheet: ...}."
        )
    above = -headers[best[0]][2]
    titles, *rows = sheets[best[0]][above:] or [[]]
    used = [at for at, title in enumerate(titles) if str(title) in opening.wanted]
    commas = any(isinstance(row[at], str) and "," in row[at] for row in rows for at in used)
    columns = {f"f{at}": pa.array([_text(row[at], commas) for row in rows], pa.string()) for at in used}
    columns["nth"] = pa.array(range(len(rows)), pa.int64())
    columns["blank"] = pa.array([row == titles or not "".join(map(str, row)).strip() for row in rows], pa.bool_())
    opening.db.register(relation := sql.fresh("sheet"), pa.table(columns))
    header = [(str(title), Column(f"f{at}", "VARCHAR") if at in used else None) for at, title in enumerate(titles)]
    return SourceFragment(
        relation,
        header,
        [name],
        sql.text(name),
        blank="blank",
        textual=True,
        guessed_header=True,
        line=lambda _, nth: above + nth + 2,
    )


def read(opening: Opening, names: Sequence[str]) -> Iterator[SourceFragment]:
    return (_fragment(opening, name) for name in names)
