"""Slack, through an incoming webhook."""

import logging
from typing import Any

from govern.alerts.message import Alert, Message
from govern.errors import ServiceError

# Slack allows 50 blocks, 150 characters in a header and 3,000 in a text.
MOST_ITEMS = 15
HEADER = 150
TEXT = 3_000


def _escaped(text: str, most: int) -> str:
    safe = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(safe) <= most:
        return safe
    cut = safe[: most - 1]
    if "&" in cut[-4:]:  # half an entity would show as text
        cut = cut[: cut.rindex("&")]
    return cut + "…"


def _plain(text: str, most: int = TEXT) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _blocks(item: Alert) -> list[dict[str, Any]]:
    context = [_plain(item.context)]
    if item.link:
        context.append({"type": "mrkdwn", "text": f"<{_escaped(item.link, 2_000)}|Open in MLflow>", "verbatim": True})
    return [
        {"type": "header", "text": _plain(" ".join(item.heading.split()), HEADER)},
        {"type": "section", "text": _plain(f"{_shortened(item.text)}\n{item.doing}".strip())},
        {"type": "context", "elements": context},
    ]


def _shortened(text: str) -> str:
    """Leave room for what is being done."""
    return text if len(text) <= TEXT // 2 else text[: TEXT // 2] + "…"


def payload(message: Message) -> dict[str, Any]:
    blocks = [block for item in message.items[:MOST_ITEMS] for block in _blocks(item)]
    if rest := message.items[MOST_ITEMS:]:
        lines = "\n".join(f"{item.model}: {item.heading}" for item in rest)
        blocks.append({"type": "section", "text": _plain(f"And {len(rest)} more:\n{lines}")})
    return {"text": _escaped(message.subject, TEXT), "blocks": blocks, "mrkdwn": False}


def send(url: str, message: Message) -> None:
    from slack_sdk.http_retry.builtin_handlers import (
        ConnectionErrorRetryHandler,
        RateLimitErrorRetryHandler,
        ServerErrorRetryHandler,
    )
    from slack_sdk.webhook import WebhookClient

    quiet = logging.Logger("govern.slack", logging.CRITICAL)  # the client logs its URL, which is the secret
    handlers = [RateLimitErrorRetryHandler(3), ServerErrorRetryHandler(2), ConnectionErrorRetryHandler(1)]
    try:
        response = WebhookClient(url, timeout=20, retry_handlers=handlers, logger=quiet).send_dict(payload(message))
    except Exception as error:
        cause = getattr(error, "reason", error)
        raise ServiceError(f"Slack cannot be reached ({type(cause).__name__}).") from None
    if not 200 <= response.status_code < 300:
        raise ServiceError(f"Slack answered {response.status_code}.")
