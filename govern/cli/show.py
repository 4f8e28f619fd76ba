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
from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord
from govern.governance.state import ModelState
from govern.ledger.session import LedgerSession
from govern.policy import wording as rule_wording
from govern.policy.schema import Rule
from govern.policy.verdicts import worst
from govern.report import wording
from govern.report.summary import Section

if TYPE_CHECKING:
    from govern.backtest import Backtest
    from govern.policy.power import DetectableEffect

COLOURS = {"pass": "green", "watch": "yellow", "breach": "bold red", "unknown": "bright_black"}
STRIP = 36


def badge(status: str) -> Text:
    return Text(f"{wording.SYMBOLS[status]} {status}", COLOURS[status])


def indented(text: str | Text | Table, by: int = 2) -> None:
    console().print(Padding(printable(text) if isinstance(text, str) else text, (0, 0, 0, by), expand=False))


def table(*rows: Sequence[str | Text], header: Sequence[str] = ()) -> Table:
    grid = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    if grid.columns and not header:
        grid.columns[0].no_wrap = True
    return grid


def heading(text: str) -> None:
    console().print(printable(text), style="bold")


def _timeline(monitor: MonitorRecord) -> Text | None:
    """One mark for each window: the worst of the versions that scored in it."""
    windows = [each for each in monitor.series() if each.current][-STRIP:]
    if not windows:
        return None
    line = Text(f"{windows[0].window.name} ")
    for window in windows:
        status = worst(each.status for each in window.current)
        line.append(f"{wording.SYMBOLS[status] if window.valid else 'Q'} ", COLOURS[status])
    return line.append(windows[-1].window.name)


def _finding(state: ModelState, finding: Finding) -> str:
    about = [f"open since {finding.opened:%Y-%m-%d}"]
    if finding.monitor and len(state.monitors) > 1:
        about.append(f"monitor {finding.monitor}")
    if finding.version and finding.version != state.champion:
        about.append(f"version {finding.version}")
    if waiver := state.waivers.get(finding.id):
        about.append(f"waived until {waiver.until:%Y-%m-%d}")
    text = "" if finding.kind == "breach" else f" {finding.text}"
    return f"Finding {finding.id}, {', '.join(about)}: {finding.title}.{text}"


def model(session: LedgerSession, state: ModelState) -> None:
    status = Text("retired", COLOURS["unknown"]) if state.record.retired else badge(state.status)
    about = f"  version {state.champion}, as of {state.as_of:%Y-%m-%d}" if state.as_of else ""
    console().print(Text.assemble((printable(state.model), "bold"), "  ", status, about))
    indented(wording.headline(state))
    for monitor in state.monitors.values():
        if timeline := _timeline(monitor.record):
            indented(Text.assemble((printable(monitor.name), "bold"), "  ", timeline))
        for version in monitor.live:
            section = Section(session, state.model, monitor.record, version.version)
            if not version.rules or not section.windows:
                continue
            if len(monitor.live) > 1:
                indented(f"Version {version.version}:")
            indented(table(*((badge(line.status), line.rule.name, line.text) for line in section.rules)))
    for finding in state.findings:
        indented(_finding(state, finding))
    indented(f"What to do: {wording.advice(state)}")


def alerts(items: Sequence[Alert], title: str) -> None:
    if items:
        heading(title)
    for item in items:
        indented(Text.assemble((printable(item.heading), "bold"), f" ({printable(item.context)})"))
        indented(f"{item.text} {item.doing}".strip(), 4)


def _detectable(rule: Rule, effects: list["DetectableEffect"]) -> list[tuple[str, str, str, str]]:
    """The best and the worst covered group, then those for which the rule can never fire."""
    able = [each for each in effects if each.in_longest_span]
    able.sort(key=lambda each: rule.limit.excess(each.in_longest_span[-1]))
    never = [each for each in effects if not each.in_longest_span]
    lines = []
    for each in [*able[:1], *able[1:][-1:], *never[:5]]:
        one, longest = (
            " or ".join(rule_wording.figure(value, rule_wording.in_percent(rule)) for value in values)
            for values in (each.in_one_window, each.in_longest_span)
        )
        about = f"{describe(each.subgroup)} ({each.feature})" if each.feature else describe(each.subgroup)
        lines.append((rule.name, about, one or "never", longest or f"NEVER: {each.reason}"))
    return lines


def backtest(result: "Backtest") -> None:
    period = result.settings.monitor.window
    with result.ledger.read() as session:
        model(session, result.state)
    told = [(day, item) for day, item in result.alerts if item.kind != "reminder"]
    heading(f"Alerts that would have gone out: {len(told)}. Reminders: {len(result.alerts) - len(told)}.")
    if told:
        indented(table(*((f"{day:%Y-%m-%d}", f"{item.heading}. {item.text} {item.doing}") for day, item in told)))
    lines = []
    for rule in result.settings.policy.rules:
        lines += _detectable(rule, [each for each in result.detectable if each.rule == rule.name])
    if lines:
        heading("The mildest harm that each rule catches half the time, at this volume:")
        indented(table(*lines, header=["Rule", "For", f"In 1 {period}", f"Within {SPANS[-1]} {period}s"]))
    scores = result.scoreboard
    if scores and scores.log_loss is not None:
        heading(
            f"{scores.promotions} promotions. Log loss {scores.log_loss:.3f}, "
            f"against {scores.log_loss_untouched:.3f} untouched."
        )
