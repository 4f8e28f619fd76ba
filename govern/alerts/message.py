"""Alerts about models, gathered into one message."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

HEADINGS = {
    "opened": "Breach",
    "worsened": "Worse",
    "failure": "Monitoring failed",
    "alias": "Unapproved change",
    "lost": "Rows lost",
    "mismatch": "Wrong version",
    "removed": "Not watched",
    "edit": "To accept",
    "edited": "Edited",
    "restated": "Restated",
    "retired": "Retired",
    "reinstated": "Reinstated",
    "kept": "Source changed",
    "quarantine": "Quarantined",
    "silence": "No predictions",
    "unjudged": "Cannot be judged",
    "repair": "Repair",
    "reminder": "Still open",
    "promoted": "New champion",
    "closed": "Closed",
    "test": "Test",
}
"""By kind of alert, the most urgent first."""
OF_A_FINDING = ("opened", "worsened", "reminder")


@dataclass(frozen=True)
class Alert:
    kind: str
    model: str
    version: str | None
    title: str
    text: str
    doing: str = ""
    """What is being done, or should be."""
    finding: int | None = None
    severity: str | None = None
    owner: str | None = None
    link: str = ""

    @property
    def heading(self) -> str:
        return f"{HEADINGS[self.kind]}: {self.title}"

    @property
    def context(self) -> str:
        parts = [f"{self.model} version {self.version}" if self.version else self.model]
        parts += [f"{name} {value}" for name in ("finding", "severity", "owner") if (value := getattr(self, name))]
        return ", ".join(parts)


@dataclass(frozen=True)
class Message:
    items: tuple[Alert, ...]

    @property
    def subject(self) -> str:
        first, more = self.items[0], len(self.items) - 1
        subject = " ".join(f"[govern] {first.model}: {first.heading}".split())[:200]
        return f"{subject} (and {more} more)" if more else subject

    @property
    def text(self) -> str:
        return (
            "\n\n".join("\n".join(filter(None, (i.heading, i.context, i.text, i.doing, i.link))) for i in self.items)
            + "\n"
        )


def compose(alerts: Sequence[Alert]) -> Message:
    """A repair's result is told as what is being done about its finding, when both go out together."""
    repairs = {item.finding: item for item in alerts if item.kind == "repair" and item.finding}
    told = {item.finding for item in alerts if item.kind in OF_A_FINDING}
    items, said = [], set()
    for item in sorted(alerts, key=lambda item: list(HEADINGS).index(item.kind)):
        repair = repairs.get(item.finding) if item.finding and item.kind in (*OF_A_FINDING, "repair") else None
        if repair is None:
            items.append(item)
            continue
        repeated = (repair.model, repair.text) in said
        if item.kind != "repair":
            doing = f"As above. {repair.doing}" if repeated else f"{repair.text} {repair.doing}"
            items.append(replace(item, doing=doing))
            said.add((repair.model, repair.text))
        elif item.finding not in told and not repeated:
            items.append(item)
            said.add((repair.model, repair.text))
    return Message(tuple(items))
