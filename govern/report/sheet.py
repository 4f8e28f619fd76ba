"""What the ledger says about one model version, ready to be put into words."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from govern.config.task import Task
from govern.ledger.book import Book
from govern.ledger.packing import unpack
from govern.ledger.tables import Finding, ModelVersion, MonitorState, Reign, Revision, Waiver
from govern.policy import wording
from govern.policy.rule_state import RuleState, standings, version_status
from govern.policy.schema import Policy, Rule
from govern.policy.verdicts import Status, Verdict

SYMBOLS: dict[str, str] = {"pass": "✓", "watch": "▲", "breach": "✖", "unknown": "?"}
"""Status never rests on colour alone."""


@dataclass(frozen=True)
class RuleLine:
    rule: Rule
    status: Status
    text: str
    window: str | None
    verdicts: list[Verdict]
    """The worst first, without very small groups."""


@dataclass(frozen=True, eq=False)
class Sheet:
    state: MonitorState
    row: ModelVersion
    windows: list[Revision]
    findings: list[Finding]
    waivers: dict[int, Waiver]
    """Those in force, by finding."""
    waiting: ModelVersion | None
    reigns: list[Reign]

    @property
    def model(self) -> str:
        return self.row.model

    @property
    def version(self) -> str:
        return self.row.version

    @property
    def is_champion(self) -> bool:
        return self.version == self.state.version

    @cached_property
    def policy(self) -> Policy:
        return Policy.model_validate(self.state.policy)

    @cached_property
    def task(self) -> Task:
        return Task.model_validate(self.state.about["task"])

    @property
    def period(self) -> str:
        return self.task.window or "window"

    @property
    def smallest(self) -> int:
        return int(self.state.about["smallest_group"])

    @property
    def as_of(self) -> datetime:
        """A version that no longer scores was last judged earlier than the monitor last ran."""
        built = datetime.fromisoformat(self.row.lineage["as_of"]) if self.row.lineage else None
        own = max((each.as_of for each in self.windows), default=built)
        return (self.state.as_of if self.is_champion else own) or self.state.as_of or datetime.min

    @cached_property
    def standings(self) -> list[RuleState]:
        if self.is_champion and self.state.standing:
            return unpack(self.state.standing, list[RuleState])
        return standings(self.policy, self.windows)

    @property
    def status(self) -> Status:
        return self.state.status if self.is_champion else version_status(self.standings, self.windows)

    @property
    def role(self) -> str:
        if self.is_champion:
            return "champion"
        if any(reign.version == self.version for reign in self.reigns):
            return "former champion"
        return "not the champion" if self.row.state == "live" else f"challenger, {self.row.state}"

    @property
    def open_findings(self) -> list[Finding]:
        return [each for each in self.findings if each.state == "open"]

    @cached_property
    def rules(self) -> list[RuleLine]:
        lines = []
        for found in self.standings:
            if rule := self.policy.rule(found.rule):
                verdicts = wording.most_telling(rule, visible(found.verdicts, self.smallest))
                text = (
                    wording.sentence(rule, verdicts[0], self.period)
                    if verdicts
                    else "Its groups are too small to judge."
                )
                lines.append(RuleLine(rule, found.status, text, found.window, verdicts))
        return lines

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        if not self.windows:
            return (
                "This version has not scored a closed window yet."
                if self.is_champion or not self.row.gate
                else str(self.row.gate["reason"])
            )
        count = {status: sum(line.status == status for line in self.rules) for status in SYMBOLS}
        said = {"breach": "breached", "unknown": "cannot be judged", "watch": "to watch", "pass": "within limits"}
        text = (
            f"Of {len(self.rules)} rule{'s' * (len(self.rules) != 1)}: "
            + ", ".join(f"{count[status]} {words}" for status, words in said.items() if count[status])
            + "."
        )
        if self.windows[-1].quarantined:
            text += f" The latest {self.period} is quarantined for bad data."
        return text + "".join(
            f" {each.title}." for each in self.open_findings if each.kind in ("silence", "alias", "failure")
        )

    @property
    def advice(self) -> str:
        """What to do."""
        if self.row.state == "waiting":
            return (
                f"Decide on this challenger: approve it to replace version {self.row.lineage['parent']}, or reject it."
            )
        if self.role not in ("champion", "not the champion"):
            ended = (
                f" {self.row.lineage['outcome']}" if self.row.lineage.get("outcome") not in (None, self.summary) else ""
            )
            return f"Nothing. Version {self.state.version} is the champion.{ended}"
        if self.waiting and self.is_champion:
            return f"Review version {self.waiting.version}, a repair that passed its tests and waits for approval."
        owner = self.state.about.get("owner") or "the model's owner"
        if any(each.kind == "alias" for each in self.open_findings):
            return "Approve the change of champion, or roll it back."
        if self.status == "breach":
            if all(each.id in self.waivers for each in self.open_findings if each.kind == "breach") and self.waivers:
                return f"Nothing until the waiver ends on {min(each.until for each in self.waivers.values()):%Y-%m-%d}."
            return f"No sound repair is ready. Ask {owner} for a plan, or waive the finding if the risk is acceptable."
        if (self.open_findings and any(each.kind != "breach" for each in self.open_findings)) or (
            self.windows and self.windows[-1].quarantined
        ):
            return f"Ask {owner} to restore the data. Until then, harm could go unseen."
        return {
            "unknown": "Wait for more data. Do not read this as a pass.",
            "watch": "Nothing yet. govern alerts if the evidence grows.",
            "pass": "Nothing.",
        }[self.status]


def visible(verdicts: list[Verdict], smallest: int) -> list[Verdict]:
    return [each for each in verdicts if not each.subgroup or each.rows >= smallest or each.harm is not None]


def sheets(book: Book, state: MonitorState) -> list[Sheet]:
    """One for each version that the monitor has judged or built."""
    windows, findings, reigns = book.windows(state.key), book.findings(monitor=state.key), book.reigns(state.model)
    latest = {waiver.finding_id: waiver for waiver in book.waivers(findings)}
    waivers = {id: waiver for id, waiver in latest.items() if state.as_of and state.as_of < waiver.until}
    rows = book.versions(state.model)
    waiting = next((row for row in rows if row.state == "waiting"), None)
    found = []
    for row in rows:
        own = [each for each in windows if each.measured.version == row.version]
        theirs = [each for each in findings if (each.version or state.version) == row.version]
        if own or row.monitor == state.key or row.version == state.version:
            found.append(
                Sheet(
                    state, row, own, theirs, {f.id: waivers[f.id] for f in theirs if f.id in waivers}, waiting, reigns
                )
            )
    return found
