"""What people decide: approve, reject, roll back, acknowledge and waive. Each needs a name and a reason."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, get_args

from govern.alerts.message import Alert
from govern.data.windows import now, to_local
from govern.errors import InputError, ServiceError
from govern.ledger.book import SYSTEM, Book
from govern.ledger.packing import pack
from govern.ledger.tables import Finding, ModelVersion, MonitorState, Waiver
from govern.pipeline import audit, champions
from govern.pipeline.desk import Desk, server_facts
from govern.pipeline.publish import show_versions
from govern.policy.rule_state import standings, version_status
from govern.policy.schema import Action, Policy

LONGEST_REASON, LONGEST_WAIVER = 2_000, timedelta(days=366)


class NotAllowed(InputError):
    """The actor may not make this decision."""


@dataclass(frozen=True)
class Actor:
    name: str
    authenticated: bool = False

    @property
    def identity(self) -> str:
        return "authenticated" if self.authenticated else "self-declared"


@dataclass(frozen=True)
class Decision:
    """Who decides, about which monitor, and why."""

    desk: Desk
    monitor: str
    actor: Actor
    reason: str

    @contextmanager
    def _deciding(self, approvers_only: bool = True, over_a_break: bool = False) -> Iterator[tuple[Book, MonitorState]]:
        name = self.actor.name
        if not name.strip() or name.strip().casefold() == SYSTEM or len(name) > 200 or not name.isprintable():
            raise InputError("A decision needs the name of the person who makes it.")
        if not self.reason.strip() or len(self.reason) > LONGEST_REASON:
            raise InputError(f"A decision needs a reason, of at most {LONGEST_REASON:,} characters.")
        with self.desk.ledger.read() as book:
            found = book.monitor(self.monitor)
        if not found or not found.policy:
            raise InputError("This monitor has not been run yet, so there is nothing to decide.")
        with self.desk.ledger.write() as book:
            state = book.monitor(self.monitor)
            assert state
            if not self.actor.authenticated and server_facts(book).get("authentication"):
                raise NotAllowed(
                    "Authentication is on for this ledger's MLflow server, so a self-declared name is refused. "
                    "Decide through that server."
                )
            approvers = Policy.model_validate(state.policy).approvers
            if approvers_only and approvers and not any(self._is(each) for each in approvers):
                raise NotAllowed(
                    f"'{name}' is not an approver for this model. The policy names: {', '.join(approvers)}."
                )
            yield book, state
        try:
            champions.apply(self.desk, state.model)
            show_versions(self.desk, state.key)
            audit.anchor(self.desk, state.model, over_a_break=over_a_break)
        except ServiceError as error:
            raise ServiceError(
                f"The decision is recorded, and the next run finishes showing it in MLflow. {error}"
            ) from None

    def _is(self, name: str | None) -> bool:
        """Accounts that differ in case are different people; a typed name is not so exact."""
        return (
            name == self.actor.name
            if self.actor.authenticated
            else (name or "").casefold() == self.actor.name.strip().casefold()
        )

    def _challenger(self, book: Book, state: MonitorState, version: str | None) -> ModelVersion:
        waiting = book.versions(state.model, "waiting")
        row = book.version(state.model, version) if version else waiting[-1] if waiting else None
        if row is None:
            raise InputError(
                f"Version {version} is not a challenger."
                if version
                else f"No challenger of '{state.model}' is waiting."
            )
        if row.state != "waiting":
            was = "is not a challenger" if row.state == "live" else f"is no longer waiting: it was {row.state}"
            raise InputError(f"Version {row.version} {was}. {row.lineage.get('outcome', '')}".strip())
        if self._is(row.submitted_by):
            raise NotAllowed(f"'{self.actor.name}' submitted version {row.version}, so someone else must decide on it.")
        return row

    def _record(self, book: Book, state: MonitorState, kind: str, **about: object) -> None:
        book.record(state.model, kind, self.actor.name, reason=self.reason, identity=self.actor.identity, **about)

    def _announce(self, book: Book, state: MonitorState, version: str, did: str) -> None:
        news = Alert("promoted", state.model, version, f"version {version}", f"{self.actor.name} {did}: {self.reason}")
        self.desk.tell(book, state, news, Policy.model_validate(state.policy))

    def make(self, given: Mapping[str, Any]) -> str:
        """The decision that a form or a command names under `action`. Returns what was done, in words."""
        action, version = given.get("action"), given.get("version")
        if action == "approve":
            return f"Version {self.approve(version)} is now the champion."
        if action == "reject":
            return f"Version {self.reject(version)} is rejected. The champion is unchanged."
        if action == "rollback":
            return f"Version {self.rollback(version)} is the champion again."
        if action == "accept":
            self.accept_break()
            return "The break is on the record, and the head in MLflow follows this ledger again."
        id = int(number) if re.fullmatch("[0-9]{1,9}", number := str(given.get("finding"))) else 0
        if action == "acknowledge":
            self.acknowledge(id)
            return f"Finding {id} is acknowledged."
        if action == "repair" and given.get("remedy") in get_args(Action):
            self.ask_for_repair(id, given["remedy"])
            return f"The next `govern run` builds a repair for finding {id}."
        if action != "waive":
            raise InputError("There is no such decision.")
        try:
            until = date.fromisoformat(given.get("until") or "")
        except ValueError:
            raise InputError("A waiver needs the date on which it ends.") from None
        self.waive(id, until)
        return f"Finding {id} is waived until {until}."

    def accept_break(self) -> None:
        with self._deciding(over_a_break=True) as (book, state):
            head = self.desk.registry.model_tags(state.model).get(audit.HEAD)
            if not head or audit.in_ledger(book, head):
                raise InputError("The head in MLflow is in this ledger, so there is no break to accept.")
            self._record(book, state, "break accepted", head=head)

    def approve(self, version: str | None = None, effective: datetime | None = None) -> str:
        """Promote the waiting challenger, or accept a champion that was put in place without approval."""
        with self._deciding() as (book, state):
            last = book.reigns(state.model)[-1]
            accepting = last.how == "unapproved" and (
                version == last.version or (not version and not book.versions(state.model, "waiting"))
            )
            version = last.version if accepting else self._challenger(book, state, version).version
            promote(
                book,
                state.model,
                version,
                "approved",
                self.actor.name,
                self.reason,
                effective or now(),
                identity=self.actor.identity,
            )
            self._announce(book, state, version, "approved it")
        return version

    def reject(self, version: str | None = None) -> str:
        with self._deciding() as (book, state):
            row = self._challenger(book, state, version)
            champions.retire(book, row, "rejected", self.reason, self.actor.name, identity=self.actor.identity)
            for finding in filter(None, map(book.finding, row.lineage["findings"])):
                finding.repair = finding.repair | {
                    "text": f"{self.actor.name} rejected the repair, version {row.version}: {self.reason}"
                }
        return row.version

    def rollback(self, expected: str | None = None) -> str:
        """`expected` is the champion that the actor saw, so that a stale page undoes nothing newer."""
        with self._deciding() as (book, state):
            current, previous = book.reigns(state.model)[-1].version, previous_champion(book, state.model)
            if expected not in (None, current):
                raise InputError(
                    f"The champion is now version {current}, not {expected}. Look again before you roll back."
                )
            if previous is None:
                raise InputError(f"Version {current} has no earlier champion to go back to.")
            promote(
                book,
                state.model,
                previous,
                "rolled back",
                self.actor.name,
                self.reason,
                now(),
                identity=self.actor.identity,
            )
            self._announce(book, state, previous, f"rolled back from version {current}")
        return previous

    def _finding(self, book: Book, id: int) -> Finding:
        finding = book.finding(id)
        if not finding or finding.monitor != self.monitor or finding.state != "open":
            raise InputError(f"Finding {id} is not an open finding of this monitor. `govern status` lists them.")
        return finding

    def acknowledge(self, id: int) -> None:
        """Someone is on it: reminders stop, while news of a worsening and repairs go on."""
        with self._deciding() as (book, state):
            finding = self._finding(book, id)
            finding.acknowledged_by = self.actor.name
            self._record(book, state, "finding acknowledged", finding=id, title=finding.title)

    def ask_for_repair(self, id: int, action: str) -> None:
        """The next run builds it, whatever the cooldown. Whoever asks may not approve the result."""
        with self._deciding(approvers_only=False) as (book, state):
            finding = self._finding(book, id)
            final = [each.window.end for each in book.windows(state.key) if each.final]
            if finding.kind != "breach" or finding.version != state.version or not final:
                raise InputError(f"Finding {id} is not a breach by the champion with final outcomes to learn from.")
            finding.repair = finding.repair | {
                "state": "due",
                "action": action,
                "until": max(final).isoformat(),
                "by": self.actor.name,
            }
            self._record(book, state, "repair asked for", finding=id, action=action)

    def waive(self, id: int, until: date) -> None:
        """No alerts and no repairs before `until`. The status stays what it is."""
        with self._deciding() as (book, state):
            finding, end = self._finding(book, id), datetime.combine(until, time())
            today = to_local(now(), state.zone)
            if not min(state.as_of or today, today) < end <= max(state.as_of or today, today) + LONGEST_WAIVER:
                raise InputError(f"A waiver must end in the future and within a year, and {until} does not.")
            book.add(Waiver(finding_id=id, until=end, actor=self.actor.name, reason=self.reason))
            self._record(book, state, "finding waived", finding=id, title=finding.title, until=until)


def previous_champion(book: Book, model: str) -> str | None:
    """Rollbacks walk back through the approved champions, and never return to one that was rolled back."""
    stack: list[str] = []
    reigns = book.reigns(model)
    for reign in reigns:
        if reign.how == "rolled back":
            del stack[len(stack) - stack[::-1].index(reign.version) :]
        elif reign.how != "unapproved" and stack[-1:] != [reign.version]:
            stack.append(reign.version)
    return next(iter(stack[-1:] if reigns[-1].how == "unapproved" else stack[-2:-1]), None)


def promote(
    book: Book, model: str, version: str, how: str, actor: str, reason: str, at: datetime, **more: object
) -> None:
    champions.crown(book, model, version, how, actor, reason, at, **more)
    for state in (each for each in book.monitors(model) if each.policy):
        own = [each for each in book.windows(state.key) if each.measured.version == version]
        found = standings(Policy.model_validate(state.policy), own)
        state.version, state.status, state.standing = version, version_status(found, own), pack(found)
