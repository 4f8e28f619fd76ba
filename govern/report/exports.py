"""CSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return f"'{value}" if formula else value


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], header: Sequence[str] = ()) -> None:
    """`header` is needed only where there may be no rows."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        if header:
            writer.writerow(header)
        for row in rows:
            if not header:
                header = list(row)
                writer.writerow(header)
            writer.writerow([_cell(row[name]) for name in header])
