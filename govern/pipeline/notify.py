"""Step 10: send what the outbox holds, as one message for each channel, and then record that it was sent."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from govern.alerts import mail, slack, webhook
from govern.alerts.message import Alert, Message, compose
from govern.config.project import Channel, Project
from govern.errors import ServiceError
from govern.governance.alerting import SUMMARY, alert_of
from govern.ledger.store import Ledger
from govern.ledger.tables import OutboxEntry


@dataclass
class Delivery:
    alerts: tuple[Alert, ...] = ()
    """All that there was to tell."""
    sent: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def send(channel: Channel, to: Sequence[str], message: Message) -> dict[str, int]:
    """Returns the reply code for each address that was refused."""
    if channel.slack and to[0] == "slack":
        slack.send(channel.slack.get_secret_value(), message)
    elif channel.webhook and channel.secret and to[0] == "webhook":
        webhook.send(channel.webhook.get_secret_value(), channel.secret.get_secret_value(), message)
    elif channel.smtp and channel.sender:
        return mail.send(channel.smtp.get_secret_value(), channel.sender, to, message)
    return {}


def try_channels(project: Project) -> Delivery:
    """Send a test message to every recipient, outside the ledger."""
    delivery = Delivery()
    for name, channel in project.settings.channels.items():
        text = "This is a test from `govern check --send`. Nothing is wrong."
        message = compose([Alert("test", "govern", None, f"channel {name}", text)])
        letters = [[each] for each in channel.recipients if each not in channel.email]
        if channel.email:
            letters.append(list(channel.email))
        for to in letters:
            try:
                refused = send(channel, to, message)
            except ServiceError as error:
                delivery.errors.append(f"Channel '{name}': {error}")
                continue
            for address, code in refused.items():
                delivery.errors.append(f"Channel '{name}': the mail server refused {address} ({code}).")
            delivery.sent += [f"{name} ({each})" for each in to if each not in refused]
    return delivery


def _mark(ledger: Ledger, entries: Sequence[OutboxEntry], state: str, error: str | None = None) -> None:
    with ledger.write() as session:
        session.mark(entries, state, error)


def deliver(project: Project, ledger: Ledger, monitors: Collection[tuple[str, str]]) -> Delivery:
    """`monitors` are pairs of a model and a monitor's name."""
    delivery = Delivery()
    if not ledger.exists:
        return delivery
    with ledger.lock("outbox"):
        waiting: dict[tuple[str, str], list[OutboxEntry]] = defaultdict(list)
        alerts: dict[int, Alert] = {}
        with ledger.read() as session:
            for entry in session.undelivered():
                if (entry.model, entry.monitor) in monitors:
                    waiting[entry.channel, entry.recipient].append(entry)
                    alerts[entry.alert] = alert_of(session.entry(entry.alert))
        if summary := waiting.pop(("", SUMMARY), None):
            delivery.alerts = compose([alerts[each.alert] for each in summary]).items
            _mark(ledger, summary, "sent")
        # Addresses of one channel that are owed the same alerts share a letter.
        letters: dict[tuple[str, str, tuple[int, ...]], list[str]] = defaultdict(list)
        channels = project.settings.channels
        for (channel, to), entries in waiting.items():
            if channel in channels and to in channels[channel].recipients:
                letters[channel, "email" if "@" in to else to, tuple(each.alert for each in entries)].append(to)
            else:
                _mark(ledger, entries, "refused", "no longer in govern.yaml")
        for (channel, _, numbers), addresses in letters.items():
            try:
                refused = send(channels[channel], addresses, compose([alerts[number] for number in numbers]))
            except ServiceError as error:
                delivery.errors.append(f"Channel '{channel}': {error} The alert is kept for the next run.")
                _mark(ledger, [entry for to in addresses for entry in waiting[channel, to]], "due", str(error))
                continue
            if accepted := [to for to in addresses if to not in refused]:
                _mark(ledger, [entry for to in accepted for entry in waiting[channel, to]], "sent")
                delivery.sent.append(channel)
            for to, code in refused.items():
                delivery.errors.append(f"Channel '{channel}': the mail server refused {to} ({code}).")
                _mark(ledger, waiting[channel, to], "refused" if code >= 500 else "due", f"refused ({code})")
    return delivery
