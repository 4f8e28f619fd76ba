"""News about models, gathered into one message."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

HEADINGS = {
    "opened": "Breach",
    "worsened": "Worse",
    "failure": "Monitoring failed",
    "alias": "Unapproved change",
    "quarantine": "Quarantined",
    "silence": "No predictions",
    "unjudged": "Cannot be judged",
    "repair": "Repair",
    "reminder": "Still open",
    "promoted": "New champion",
    "closed": "Closed",
    "test": "Test",
}
"""By kind of news, the most urgent first."""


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
        return " ".join(f"[govern] {first.model}: {first.heading}".split())[:200] + f" (and {more} more)" * bool(more)

    @property
    def text(self) -> str:
        return (
            "\n\n".join("\n".join(filter(None, (i.heading, i.context, i.text, i.doing, i.link))) for i in self.items)
            + "\n"
        )


def compose(news: Sequence[Alert]) -> Message:
    """A repair's result is told as what is being done about its finding, when both go out together."""
    repairs = {item.finding: item for item in news if item.kind == "repair"}
    told = {item.finding for item in news if item.kind in ("opened", "worsened", "reminder")}
    items, said = [], set()
    for item in sorted(news, key=lambda item: list(HEADINGS).index(item.kind)):
        repair = repairs.get(item.finding) if item.kind in ("opened", "worsened", "reminder", "repair") else None
        if repair is None:
            items.append(item)
        elif item.kind != "repair":
            items.append(
                replace(
                    item,
                    doing="The same repair covers this." if repair.text in said else f"{repair.text} {repair.doing}",
                )
            )
            said.add(repair.text)
        elif item.finding not in told and item.text not in said:
            items.append(item)
            said.add(item.text)
    return Message(tuple(items))
