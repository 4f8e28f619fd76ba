"""Find the header, separator and decimal mark of a text table. Knowing the wanted columns makes this certain."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from govern.config.yamlfile import shown
from govern.data.sources.files import open_text
from govern.errors import InputError

SEPARATORS = ",;\t| "
TITLE_LINES = 50
SAMPLE_LINES = 2_000


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int
    header: tuple[str, ...]
    decimal_comma: bool


def plain(column: str) -> str:
    """A column's name without the case and spacing that people change."""
    return " ".join(unicodedata.normalize("NFC", column).split()).casefold()


def header_row(rows: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """The row that names the most wanted columns: how many, how wide it is, and its position negated."""
    names = set(map(plain, wanted))
    scored = ((len(names & set(map(plain, row))), sum(map(bool, row)), -at) for at, row in enumerate(rows))
    return max(scored, key=lambda candidate: (candidate[0], candidate[1] > 1, candidate[2]), default=(0, 0, 0))


def layout(path: str, wanted: Collection[str]) -> Layout | None:
    """None for a file with nothing in it."""
    try:
        with open_text(path) as file:
            lines = list(islice(file, SAMPLE_LINES))
        if not "".join(lines).strip():
            return None
        tops = {mark: [next(csv.reader([line], delimiter=mark)) for line in lines[:TITLE_LINES]] for mark in SEPARATORS}
        headers = {mark: header_row(rows, wanted) for mark, rows in tops.items()}
        mark = max(SEPARATORS, key=lambda mark: (headers[mark][0], mark != " ", headers[mark][1]))
        skip = -headers[mark][2]
        cells = {cell for row in csv.reader(lines[skip + 1 :], delimiter=mark) for cell in row if "," in cell}
    except UnicodeDecodeError:
        raise InputError(f"{shown(path)}: not UTF-8 text. Save the file as UTF-8.") from None
    except (csv.Error, OSError, EOFError) as error:
        raise InputError(
            f"{shown(path)}: cannot be read as CSV: {getattr(error, 'strerror', None) or error}."
        ) from None
    return Layout(mark, skip, tuple(tops[mark][skip]), has_decimal_comma(cells, mark))


def has_decimal_comma(cells: set[str], separator: str = "") -> bool:
    """`0,25` and `1.234,5` can only be decimal commas, `1,234.5` only a decimal point; `1,234` follows the
    separator."""
    numbers = [cell.strip(" %") for cell in cells if re.fullmatch(r"[-+\d.,\s%eE]+", cell)]
    if any(re.fullmatch(r"[-+]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})", number) for number in numbers):
        return False
    unsure = r"[-+]?[1-9]\d{0,2},\d{3}"
    return any(separator == ";" or not re.fullmatch(unsure, number) for number in numbers)


def line_of(path: str, found: Layout, column: str, value: str | None) -> int | None:
    """The first line on which `column` holds `value`, for an error message."""
    names = [plain(name) for name in found.header]
    at = names.index(plain(column)) if plain(column) in names else len(names)
    with open_text(path) as file:
        rows = csv.reader(islice(file, found.skip + 1, None), delimiter=found.separator)
        for row in rows:
            if "".join(row).strip() and "".join(row[at : at + 1]).strip() == (value or "").strip():
                return found.skip + 1 + rows.line_num
    return None
