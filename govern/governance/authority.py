"""Who may decide. Each monitor's policy binds, so that none of them loosens another."""

from dataclasses import dataclass

from govern.errors import InputError
from govern.governance.record import ModelRecord
from govern.ledger.formats.entries import Identity
from govern.policy.schema import Policy


class NotAllowed(InputError):
    """The actor may not make this decision."""


@dataclass(frozen=True)
class Actor:
    name: str
    authenticated: bool = False

    @property
    def identity(self) -> Identity:
        return "authenticated" if self.authenticated else "self-declared"

    def is_named(self, name: str | None) -> bool:
        """Accounts that differ in case are different people; a typed name is not so exact."""
        if self.authenticated:
            return name == self.name
        return (name or "").strip().casefold() == self.name.strip().casefold()

    def is_among(self, names: list[str]) -> bool:
        return any(self.is_named(name) for name in names)


def approver_lists(record: ModelRecord) -> list[list[str]]:
    """One for each policy that names approvers. Retiring the last such monitor does not leave the model unguarded."""
    naming = [each for each in record.monitors.values() if each.approvers]
    return [each.approvers for each in [each for each in naming if not each.retired] or naming]


def approvers(record: ModelRecord, monitor: str = "") -> list[str]:
    """Who may decide on a monitor's own matters: those that its policy names, else any of the model's."""
    if monitor and record.monitors[monitor].approvers:
        return record.monitors[monitor].approvers
    return list(dict.fromkeys(name for names in approver_lists(record) for name in names))


def require_approver(record: ModelRecord, actor: Actor, monitor: str = "") -> None:
    names = approvers(record, monitor)
    if names and not actor.is_among(names):
        raise NotAllowed(f"'{actor.name}' is not an approver for this model. The policy names: {', '.join(names)}.")


def unsigned_lists(record: ModelRecord, signers: list[Actor]) -> list[list[str]]:
    """A change to the model as a whole takes one approver from each policy that names some."""
    return [names for names in approver_lists(record) if not any(signer.is_among(names) for signer in signers)]


def promotes_by_itself(record: ModelRecord) -> bool:
    return all(monitor.automatic for monitor in record.active)


def most_changed(record: ModelRecord) -> float:
    """The largest share of decisions that an automatic promotion may change."""
    return min((each.policy or Policy()).max_changed for each in record.active)
