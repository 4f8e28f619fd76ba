"""Step 6: send what the outbox holds, as one message for each channel, and then record that it was sent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from govern.alerts import mail, slack, webhook
from govern.alerts.message import Alert, Message, compose
from govern.config.project import Channel, Project
from govern.errors import ServiceError
from govern.ledger.store import Ledger
from govern.ledger.tables import Notice
from govern.pipeline.desk import SUMMARY, recipients


@dataclass
class Delivery:
    news: tuple[Alert, ...] = ()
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
    for name, everyone in recipients(project).items():
        message = compose(
            [
                Alert(
                    "test",
                    "govern",
                    None,
                    f"channel {name}",
                    "This is a test from `govern check --send`. Nothing is wrong.",
                )
            ]
        )
        for to in filter(
            None, [*([each] for each in everyone if "@" not in each), [each for each in everyone if "@" in each]]
        ):
            try:
                refused = send(project.settings.channels[name], to, message)
            except ServiceError as error:
                delivery.errors.append(f"Channel '{name}': {error}")
                continue
            delivery.errors += [
                f"Channel '{name}': the mail server refused {address} ({code})." for address, code in refused.items()
            ]
            delivery.sent += [f"{name} ({each})" for each in to if each not in refused]
    return delivery


def _mark(ledger: Ledger, notices: Sequence[Notice], state: str, error: str | None = None) -> None:
    with ledger.write() as book:
        book.mark([notice.id for notice in notices], state, error)


def deliver(project: Project, ledger: Ledger, monitors: Sequence[str]) -> Delivery:
    delivery = Delivery()
    if not ledger.exists:
        return delivery
    with ledger.lock("outbox"):
        with ledger.read() as book:
            due = [notice for key in monitors for notice in book.notices(key)]
        waiting: dict[tuple[str, str], list[Notice]] = defaultdict(list)
        for notice in due:
            waiting[notice.channel, notice.recipient].append(notice)
        if summary := waiting.pop(("", SUMMARY), None):
            delivery.news = compose([Alert(**notice.news) for notice in summary]).items
            _mark(ledger, summary, "sent")
        # Addresses of one channel that are owed the same news share a letter.
        letters: dict[tuple[str, str, tuple[Alert, ...]], list[str]] = defaultdict(list)
        for (channel, to), notices in waiting.items():
            if to in recipients(project).get(channel, ()):
                letters[
                    channel, "email" if "@" in to else to, tuple(Alert(**notice.news) for notice in notices)
                ].append(to)
            else:
                _mark(ledger, notices, "refused", "no longer in govern.yaml")
        for (channel, _, news), addresses in letters.items():
            try:
                refused = send(project.settings.channels[channel], addresses, compose(news))
            except ServiceError as error:
                delivery.errors.append(f"Channel '{channel}': {error} The alert is kept for the next run.")
                _mark(ledger, [notice for to in addresses for notice in waiting[channel, to]], "due", str(error))
                continue
            if accepted := [to for to in addresses if to not in refused]:
                _mark(ledger, [notice for to in accepted for notice in waiting[channel, to]], "sent")
                delivery.sent.append(channel)
            for to, code in refused.items():
                delivery.errors.append(f"Channel '{channel}': the mail server refused {to} ({code}).")
                _mark(ledger, waiting[channel, to], "refused" if code >= 500 else "due", f"refused ({code})")
    return delivery
