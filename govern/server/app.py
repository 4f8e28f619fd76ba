"""The `mlflow.app` entry points: `mlflow server --app-name govern`, or `govern-auth` for MLflow's basic auth."""

import os
from typing import Any

from govern.errors import InputError
from govern.governance.recorder import Services
from govern.integrations.registry import Registry
from govern.ledger.formats.entries import ServerStarted
from govern.ledger.store import Ledger
from govern.server.access import Access
from govern.server.guard import guard
from govern.server.views import Views, blueprint


def _announce(ledger: Ledger, access: Access) -> None:
    """The ledger learns that review pages exist, and whether names must now be authenticated. Starting without
    authentication does not undo that; GOVERN_AUTHENTICATION=off does, on the record."""
    with ledger.write() as session:
        before = session.latest(ServerStarted)
        stays_on = bool(before and before.authentication) and os.environ.get("GOVERN_AUTHENTICATION") != "off"
        started = ServerStarted(access.on or stays_on)
        if started != before:
            session.append("", started)


def _create(basic_auth: bool) -> Any:
    from mlflow.server import app, constants, handlers

    if not (url := os.environ.get("GOVERN_LEDGER")):
        raise InputError("Set GOVERN_LEDGER to the ledger's URL or file, as govern.yaml has it.")
    ledger, access = (
        Ledger(url if "://" in url else f"sqlite:///{url}"),
        Access(basic_auth, os.environ.get("GOVERN_USER_HEADER")),
    )
    store = os.environ[constants.BACKEND_STORE_URI_ENV_VAR]
    registry = Registry(store, models_uri=os.environ.get(constants.REGISTRY_STORE_URI_ENV_VAR))
    _announce(ledger, access)
    guard(handlers._get_model_registry_store(), ledger)
    app.register_blueprint(
        blueprint(Views(Services(ledger, registry), access)), url_prefix=handlers._add_static_prefix("/govern")
    )
    if basic_auth:
        from mlflow.server import auth

        # Any signed-in user may reach these routes. Each view checks the model's permissions itself.
        for rule in (rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("govern.")):
            paths = (rule.rule, rule.rule.rstrip("/"))
            auth.BEFORE_REQUEST_VALIDATORS.update(
                {(path, method): lambda: True for path in paths for method in rule.methods}
            )
        return auth.create_app(app)
    if os.environ.get("_MLFLOW_SGI_NAME") != "uvicorn":
        return app
    from mlflow.server.fastapi_app import create_fastapi_app

    return create_fastapi_app(app)


def create_app() -> Any:
    """Whoever has configured basic auth surely wants it."""
    return _create(basic_auth=bool(os.environ.get("MLFLOW_AUTH_CONFIG_PATH")))


def create_app_with_auth() -> Any:
    return _create(basic_auth=True)
