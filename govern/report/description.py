"""The Markdown on a model version's page in MLflow."""

import re
from collections.abc import Mapping

from govern.report.sheet import SYMBOLS, Sheet

BEGIN, END = "<!-- govern: rewritten on each run; write above or below -->", "<!-- /govern -->"
MOST = 5_000
"""Characters that MLflow's column holds."""


def escaped(text: object) -> str:
    """Text that Markdown and HTML leave alone, on one line."""
    special = r"[\\`*\[\]<>|#~&$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", " ".join(str(text).split()))


def paragraphs(sheet: Sheet, links: Mapping[str, str]) -> list[str]:
    """The most important first, since the end may have to be cut."""
    heading = f"{SYMBOLS[sheet.status]} {sheet.status.capitalize()}"
    if not sheet.windows and not sheet.is_champion and sheet.row.gate:
        heading = {"waiting": "Challenger, waiting for approval"}.get(sheet.row.state, sheet.role.capitalize())
    found = [
        f"### {heading}, as of {sheet.as_of:%Y-%m-%d}",
        " · ".join(f"**[{name}]({url})**" for name, url in links.items()),
        f"{escaped(sheet.summary)} **What to do:** {escaped(sheet.advice)}",
    ]
    for finding in sheet.open_findings:
        waived = f" Waived until {sheet.waivers[finding.id].until:%Y-%m-%d}." if finding.id in sheet.waivers else ""
        found.append(f"**Finding {finding.id}: {escaped(finding.title)}.** {escaped(finding.text)}{waived}")
    if lineage := sheet.row.lineage:
        found.append(
            f"Built from version {lineage['parent']} by {escaped(lineage['method'])}. "
            f"{escaped(lineage.get('diagnosis', {}).get('text', ''))}"
        )
    for reign in [
        each for each in sheet.reigns if each.version == sheet.version and each.how in ("approved", "rolled back")
    ][-1:]:
        found.append(
            f"{'Approved' if reign.how == 'approved' else 'Restored'} by {escaped(reign.actor)} on "
            f"{reign.at:%Y-%m-%d}: {escaped(reign.reason)}"
        )
    if sheet.windows:
        lines = [
            f"- {SYMBOLS[line.status]} {line.status}: **{escaped(line.rule.name)}.** {escaped(line.text)}"
            for line in sheet.rules
        ]
        found.append("\n".join(lines))
    return found


def merged(existing: str, found: list[str]) -> str:
    """Replace govern's part and keep every word that people wrote, before or after it."""
    start, end = existing.find(BEGIN), existing.find(END)
    before, after = (
        (existing[:start], existing[end + len(END) :])
        if 0 <= start < end
        else ("", "\n\n" * bool(existing) + existing.replace(BEGIN, "").replace(END, ""))
    )
    room = MOST - len(before + after + BEGIN + END) - 4
    text = "\n\n".join(found)
    if len(text) > room:
        text = text[: max(room, 0)].rpartition("\n")[0].rstrip()
    return f"{before}{BEGIN}\n\n{text}\n\n{END}{after}" if text else before + after
