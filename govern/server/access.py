"""Who is asking, what they may read, and whether a post really comes from them."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import g, request

from govern.governance.authority import Actor, NotAllowed
from govern.processes import is_loopback

COOKIE = "govern_token"
FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


class Anonymous(NotAllowed):
    """Authentication is on, and the request has none."""


@dataclass(frozen=True)
class Access:
    basic_auth: bool
    header: str | None
    """The header in which a proxy names the user. It is believed only when configured."""

    @property
    def on(self) -> bool:
        return self.basic_auth or bool(self.header)

    def user(self) -> str | None:
        name = None
        if self.basic_auth:
            name = g.get("mlflow_authenticated_user")
        elif self.header:
            name = request.headers.get(self.header)
        if self.on and not name:
            raise Anonymous("Sign in first.")
        return str(name) if name else None

    def readable(self) -> Callable[[str], bool]:
        user = self.user()
        if not self.basic_auth:
            return lambda model: True
        from mlflow.server import auth

        if auth.sender_is_admin():
            return lambda model: True
        return auth._role_based_read_predicate(user, "registered_model")

    def may_edit(self, model: str) -> bool:
        if not self.basic_auth:
            return True
        from mlflow.server import auth

        return bool(auth.sender_is_admin() or auth._get_registered_model_permission(model).can_update)

    def barred(self, model: str, approvers: list[str]) -> str | None:
        """Why this request may not decide. Where the policy names nobody, it takes the right to edit the model."""
        if (user := self.user()) is None:
            direct = not any(name in request.headers for name in FORWARDED)
            host = urlsplit(f"//{request.host}").hostname or ""
            if direct and is_loopback(request.remote_addr or "") and is_loopback(host):
                return None
            return "This server has no authentication, so decisions can be made only on its own machine."
        if approvers and user not in approvers:
            return f"You are not an approver for this model. The policy names: {', '.join(approvers)}."
        if not approvers and not self.may_edit(model):
            return "The policy names no approvers, so deciding takes the right to edit this model."
        return None

    def actor(self, declared: str | None) -> Actor:
        if (user := self.user()) and declared not in (None, "", user):
            raise NotAllowed(f"Authentication is on, so a self-declared name is refused. You are '{user}'.")
        return Actor(user, authenticated=True) if user else Actor(declared or "")


def token() -> str:
    return request.cookies.get(COOKIE) or secrets.token_urlsafe(32)


def require_own_form() -> None:
    """The browser must say that the post is from this origin, and the form must repeat this browser's cookie.

    Cookies do not tell ports apart and MLflow lets other localhost ports read its pages, so neither test is enough
    alone.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    same = site == "same-origin" if site else origin is None or urlsplit(origin).netloc == request.host
    sent, kept = request.form.get("token", ""), request.cookies.get(COOKIE, "")
    if not (same and kept and hmac.compare_digest(sent.encode(), kept.encode())):
        raise NotAllowed("This form did not come from the review page. Open the page again.")


def require_no_browser() -> None:
    """The API is for the command line. A browser marks every post with its origin."""
    if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers or not request.is_json:
        raise NotAllowed("This address takes JSON from the command line only.")
