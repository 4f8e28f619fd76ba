"""Summaries for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from govern.alerts.message import Alert
from govern.cli.common import console, printable
from govern.data.subgroups import describe
from govern.data.windows import SPANS
from govern.ledger.book import Book
from govern.policy import wording
from govern.report.sheet import SYMBOLS, sheets

if TYPE_CHECKING:
    from govern.pipeline.backtest import Backtest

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


def news(items: Sequence[Alert], title: str) -> None:
    if items:
        heading(title)
    for item in items:
        indented(Text.assemble((printable(item.heading), "bold"), f" ({printable(item.context)})"))
        indented(f"{item.text} {item.doing}".strip(), 4)


def backtest(book: Book, found: "Backtest") -> None:
    job, period = found.job, found.job.monitor.window
    monitor(book, job.key, job.name)
    told = [(day, item) for day, item in found.alerts if item.kind != "reminder"]
    heading(f"Alerts that would have gone out: {len(told)}. Reminders: {len(found.alerts) - len(told)}.")
    if told:
        indented(table(*((f"{day:%Y-%m-%d}", f"{item.heading}. {item.text} {item.doing}") for day, item in told)))
    lines = []
    for rule in job.policy.rules:
        own = [each for each in found.reaches if each.rule == rule.name]
        able = sorted(
            (each for each in own if each.in_longest_span), key=lambda each: rule.limit.excess(each.in_longest_span[-1])
        )
        # The best and the worst covered group, then those for which the rule can never fire.
        for each in [*able[:1], *able[1:][-1:], *[each for each in own if not each.in_longest_span][:5]]:
            one, longest = (
                " or ".join(wording.figure(value, wording.in_percent(rule)) for value in values)
                for values in (each.in_one_window, each.in_longest_span)
            )
            about = describe(each.subgroup) + f" ({each.feature})" * bool(each.feature)
            lines.append((rule.name, about, one or "never", longest or f"NEVER: {each.reason}"))
    if lines:
        heading("The mildest harm that each rule catches half the time, at this volume:")
        indented(table(*lines, header=["Rule", "For", f"In 1 {period}", f"Within {SPANS[-1]} {period}s"]))
    if (replay := found.replay) and replay["log_loss"] is not None:
        heading(
            f"{replay['promotions']} promotions. Log loss {replay['log_loss']:.3f}, "
            f"against {replay['log_loss_untouched']:.3f} untouched."
        )
