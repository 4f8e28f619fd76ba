"""A signed JSON post to any address, and the heartbeat."""

import hashlib
import hmac
import json
import logging
import time
from dataclasses import asdict
from typing import Any

from govern.alerts.message import Message
from govern.errors import ServiceError


def _request(what: str, method: str, url: str, **options: Any) -> None:
    import requests
    from urllib3 import Retry

    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it logs the address, which may be the secret
    retry = Retry(
        2,
        read=0,
        status_forcelist=(429, 502, 503, 504),
        allowed_methods=None,
        backoff_factor=0.5,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session:
            session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
            status = session.request(method, url, timeout=20, allow_redirects=False, **options).status_code
    except requests.RequestException as error:
        raise ServiceError(f"The {what} cannot be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise ServiceError(f"The {what} answered {status}.")


def send(url: str, secret: str, message: Message) -> None:
    """The signature is HMAC-SHA256 of the timestamp, a full stop and the body."""
    items = [asdict(item) for item in message.items]
    content = json.dumps({"subject": message.subject, "text": message.text, "items": items}).encode()
    stamp = str(int(time.time()))
    signature = hmac.new(secret.encode(), stamp.encode() + b"." + content, hashlib.sha256).hexdigest()
    headers = {
        "Content-Type": "application/json",
        "X-Govern-Timestamp": stamp,
        "X-Govern-Signature": f"sha256={signature}",
    }
    _request("webhook", "POST", url, data=content, headers=headers)


def heartbeat(url: str) -> None:
    _request("heartbeat address", "GET", url)
