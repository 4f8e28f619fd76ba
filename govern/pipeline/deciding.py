"""Make a decision from the command line: as the authenticated user where MLflow knows one, else under a declared
name."""

from typing import Any

from govern.errors import InputError, ServiceError
from govern.pipeline.decisions import Actor, Decision, NotAllowed
from govern.pipeline.desk import Desk


def decide(desk: Desk, monitor: str, name: str | None, reason: str, **given: Any) -> str:
    registry = desk.registry
    status, answer = registry.ask("GET", "/govern/api/user") if registry.remote else (404, {})
    if status == 401:
        raise NotAllowed("MLflow asks who you are. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.")
    if answer.get("user"):
        status, answer = registry.ask(
            "POST", "/govern/api/decide", given | {"monitor": monitor, "name": name, "reason": reason}
        )
        if status != 200:
            raise (ServiceError if status >= 500 else InputError)(answer.get("message", f"MLflow answered {status}."))
        return str(answer["message"])
    # A server with basic auth but no plugin can still say who this is.
    user = (
        registry.ask("GET", "/api/2.0/mlflow/users/current")[1].get("user", {}).get("username")
        if registry.remote
        else None
    )
    if user and name not in (None, user):
        raise NotAllowed(f"Authentication is on, so a self-declared name is refused. You are '{user}'.")
    if not (user or name):
        raise InputError("Say who decides, with --by NAME.")
    return Decision(desk, monitor, Actor(user or name or "", authenticated=bool(user)), reason).make(given)
