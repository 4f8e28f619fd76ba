"""Summaries for a terminal."""

from collections.abc import Sequence

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from govern.alerts.message import News
from govern.cli.common import console, printable
from govern.ledger.book import Book
from govern.report.sheet import SYMBOLS, sheets

COLOURS = {"pass": "green", "watch": "yellow", "breach": "bold red", "unknown": "bright_black"}
STRIP = 36


def badge(status: str) -> Text:
    return Text(f"{SYMBOLS[status]} {status}", COLOURS[status])


def indented(text: str | Text | Table, by: int = 2) -> None:
    console().print(Padding(printable(text) if isinstance(text, str) else text, (0, 0, 0, by), expand=False))


def table(*rows: Sequence[str | Text], header: Sequence[str] = ()) -> Table:
    found = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        found.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    if found.columns and not header:
        found.columns[0].no_wrap = True
    return found


def monitor(book: Book, key: str, name: str) -> None:
    state = book.monitor(key)
    champion = (
        next((each for each in sheets(book, state) if each.is_champion), None) if state and state.policy else None
    )
    if not state or not champion:
        console().print(
            Text.assemble((printable(name), "bold"), "  ", badge("unknown"), "  It has not been run to its end yet.")
        )
        return
    about = f"  {printable(state.model)} version {state.version}, as of {champion.as_of:%Y-%m-%d}"
    console().print(Text.assemble((printable(name), "bold"), "  ", badge(state.status), about))
    if windows := book.windows(key)[-STRIP:]:
        marks = [
            ("Q", COLOURS["unknown"]) if each.quarantined else (SYMBOLS[each.status], COLOURS[each.status])
            for each in windows
        ]
        indented(
            Text.assemble(
                f"{windows[0].window.name} ", *((f"{mark} ", style) for mark, style in marks), windows[-1].window.name
            )
        )
    indented(table(*((badge(line.status), line.rule.name, line.text) for line in champion.rules)))
    for finding in champion.open_findings:
        waived = (
            f", waived until {champion.waivers[finding.id].until:%Y-%m-%d}" if finding.id in champion.waivers else ""
        )
        text = "" if finding.kind == "breach" else f" {finding.text}"
        indented(f"Finding {finding.id}, open since {finding.opened:%Y-%m-%d}{waived}: {finding.title}.{text}")
    indented(f"What to do: {champion.advice}")


def heading(text: str) -> None:
    console().print(printable(text), style="bold")


def news(items: Sequence[News], title: str) -> None:
    if items:
        heading(title)
    for item in items:
        indented(Text.assemble((printable(item.heading), "bold"), f" ({printable(item.context)})"))
        indented(f"{item.text} {item.doing}".strip(), 4)
