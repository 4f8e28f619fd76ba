"""The Markdown on a model version's page in MLflow."""

import re
from collections.abc import Iterator, Mapping

from govern.governance.findings import Finding
from govern.report import wording
from govern.report.summary import VersionSummary

BEGIN, END = "<!-- govern: rewritten on each run; write above or below -->", "<!-- /govern -->"
MOST = 5_000
"""Characters that MLflow's column holds."""


def escaped(text: object) -> str:
    """Text that Markdown and HTML leave alone, on one line."""
    special = r"[\\`*\[\]<>|#~&$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", " ".join(str(text).split()))


def _finding(summary: VersionSummary, finding: Finding) -> str:
    where = f" (monitor {escaped(finding.monitor)})" if finding.monitor and len(summary.record.monitors) > 1 else ""
    of = f", of version {finding.version}" if finding.version not in (None, summary.version) else ""
    text = f"**Finding {finding.id}{of}: {escaped(finding.title)}{where}.** {escaped(finding.text)}"
    waiver = summary.state.waivers.get(finding.id)
    return f"{text} Waived until {waiver.until:%Y-%m-%d}." if waiver else text


def _history(summary: VersionSummary) -> Iterator[str]:
    if summary.challenger and summary.details:
        built, diagnosis = summary.challenger.built, summary.details.lineage.diagnosis
        yield f"Built from version {built.parent} by {escaped(built.method)}. {escaped(diagnosis.text)}"
    if not summary.promotions:
        return
    last = summary.promotions[-1]
    by = f"by {escaped(last.actor)} on {last.at:%Y-%m-%d}: {escaped(last.reason)}"
    if last.version != summary.version and last.how == "rolled back":
        yield f"Rolled back to version {last.version} {by}"
    elif last.version != summary.version:
        yield f"Replaced by version {last.version} on {last.at:%Y-%m-%d}."
    elif last.how in ("approved", "rolled back", "restored"):
        yield f"{'Approved' if last.how == 'approved' else 'Restored'} {by}"


def paragraphs(summary: VersionSummary, links: Mapping[str, str]) -> list[str]:
    """The most important first, since the end may have to be cut."""
    heading = summary.heading
    if summary.is_current:
        heading += f", as of {summary.as_of:%Y-%m-%d}"
    said = [f"### {heading}"]
    if summary.is_current and (holds := wording.holds_text(summary.state)):
        said.append(holds)
    if links:
        said.append(" · ".join(f"**[{name}]({url})**" for name, url in links.items()))
    if summary.advice:
        said.append(f"**What to do:** {escaped(summary.advice)}")
    said.append(escaped(summary.headline))
    said += [_finding(summary, finding) for finding in summary.findings if finding.is_open]
    said += _history(summary)
    for section in summary.sections:
        if summary.is_live and section.windows:
            if len(summary.sections) > 1:
                said.append(f"Monitor {escaped(section.monitor.name)}:")
            lines = [
                f"- {wording.SYMBOLS[line.status]} {line.status}: **{escaped(line.rule.name)}.** {escaped(line.text)}"
                for line in section.rules
            ]
            said.append("\n".join(lines))
    return said


def merged(existing: str, said: list[str]) -> str:
    """Replace govern's part and keep every word that people wrote, before or after it."""
    start, end = existing.find(BEGIN), existing.find(END)
    if 0 <= start < end:
        before, after = existing[:start], existing[end + len(END) :]
    else:
        own = existing.replace(BEGIN, "").replace(END, "")
        before, after = "", f"\n\n{own}" if own else ""
    room = MOST - len(before + after + BEGIN + END) - 4
    text = "\n\n".join(said)
    if len(text) > room:
        text = text[: max(room, 0)].rpartition("\n")[0].rstrip()
    return f"{before}{BEGIN}\n\n{text}\n\n{END}{after}" if text else before + after
