"""The review pages, and the API through which the command line decides."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Response, jsonify, redirect, request

from govern import api
from govern.data.windows import now
from govern.errors import GovernError, InputError, ServiceError
from govern.governance import authority, promotions
from govern.governance.authority import NotAllowed
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services, read_record
from govern.governance.state import model_state
from govern.ledger.session import LedgerSession
from govern.report.history import champion_rows, decision_rows
from govern.report.inventory import inventory
from govern.report.pages import render, version_report
from govern.report.summary import VersionSummary, known_versions
from govern.server import access
from govern.server.access import Access, Anonymous

BUSY_SCRIPT = """
addEventListener("submit", (event) => {
  if (event.target.hasAttribute("aria-busy")) return event.preventDefault();
  event.target.setAttribute("aria-busy", "true");
  setTimeout(() => event.target.querySelectorAll("button[name]").forEach((button) => (button.disabled = true)));
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
"""
"""A form shows that it is being sent, and is sent once. The pages work without it."""
SCRIPT_HASH = base64.b64encode(hashlib.sha256(BUSY_SCRIPT.encode()).digest()).decode()
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{SCRIPT_HASH}'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}
MOST_DECISIONS, MOST_ENDED = 100, 50


class NoSuchModel(InputError):
    """Also said of a model that the user may not read, so that its name is not given away."""


@dataclass(frozen=True)
class Views:
    services: Services
    access: Access

    def _record(self, session: LedgerSession, key: str | None) -> ModelRecord:
        """`key` is `MODEL/MONITOR`, or the model's name alone. MLflow allows no slash in that."""
        readable, model = self.access.readable(), (key or "").partition("/")[0]
        record = read_record(session, model) if model.isprintable() and model and readable(model) else None
        if record is None or not record.monitors:
            raise NoSuchModel("There is no such governed model, or you may not read it.")
        return record

    def models(self) -> str:
        with self.services.ledger.read() as session:
            lines = inventory(session, self.access.readable(), now())
        return render("inventory.html", lines=lines, user=self.access.user())

    def model(self) -> Response:
        token, key = access.token(), request.args.get("monitor")
        with self.services.ledger.read() as session:
            record = self._record(session, key)
            state, decisions = model_state(record, now()), decision_rows(record)
            done = [each for each in decisions if each["identity"] and str(each["event"]) == request.args.get("done")]
            earlier = [each for each in promotions.earlier_champions(record) if each not in record.deleted]
            page = render(
                "model.html",
                state=state,
                key=key,
                versions=[VersionSummary(session, state, version) for version in known_versions(record)],
                champions=champion_rows(record),
                decisions=decisions[-MOST_DECISIONS:],
                ended=[each for each in reversed(record.findings.values()) if not each.is_open][:MOST_ENDED],
                previous=earlier[0] if earlier else None,
                done=done[0] if done else None,
                user=self.access.user(),
                barred=self.access.barred(record.model, authority.approvers(record)),
                token=token,
                busy_script=BUSY_SCRIPT,
            )
        response = Response(page)
        response.set_cookie(access.COOKIE, token, httponly=True, samesite="Lax", secure=request.is_secure, path=None)
        return response

    def report(self) -> str:
        with self.services.ledger.read() as session:
            record, version = self._record(session, request.args.get("monitor")), request.args.get("version", "")
            if version not in known_versions(record):
                raise NoSuchModel("govern has no record of that version.")
            return version_report(VersionSummary(session, model_state(record, now()), version), kept=False)

    def _decide(self, given: Mapping[str, Any]) -> api.Decided:
        fields = {name: str(value) for name, value in given.items() if value is not None}
        with self.services.ledger.read() as session:
            record = self._record(session, fields.get("monitor"))
        actor = self.access.actor(fields.get("name"))
        # Asking for a repair decides nothing, so it takes the right to edit the model and not an approver.
        approvers = [] if fields.get("action") == "repair" else authority.approvers(record)
        if fields.get("action") in ("retire", "reinstate"):
            approvers = [name for monitor in record.monitors.values() for name in monitor.approvers]
        if why := self.access.barred(record.model, approvers):
            raise NotAllowed(why)
        return api.record_decision(self.services, api.parse_request(fields, actor))

    def decide(self) -> Any:
        access.require_own_form()
        if not (request.form.get("version") or request.form.get("finding")):
            raise InputError("The form does not say which version or finding it is about.")
        decided = self._decide(request.form)
        return redirect(f"model?{urlencode({'monitor': request.form['monitor'], 'done': decided.entry})}", 303)

    def api_user(self) -> Response:
        return jsonify(user=self.access.user())

    def api_decide(self) -> Response:
        access.require_no_browser()
        given = request.get_json(silent=True)
        return jsonify(message=self._decide(given if isinstance(given, dict) else {}).answer)

    def refused(self, error: GovernError) -> Any:
        statuses = ((Anonymous, 401), (NotAllowed, 403), (NoSuchModel, 404), (ServiceError, 503))
        status = next((status for kind, status in statuses if isinstance(error, kind)), 400)
        if "/api/" in request.path:
            return jsonify(message=str(error)), status
        heading = "Your decision was not recorded" if request.method == "POST" else "This page cannot be shown"
        if status == 503:
            heading = "A service failed"
        user = None if status == 401 else self.access.user()
        monitor = request.form.get("monitor")
        return render("refused.html", heading=heading, message=str(error), monitor=monitor, user=user), status


def blueprint(views: Views) -> Blueprint:
    """Paths are fixed and the monitor is in the query, since MLflow's auth lists the paths that it lets through."""
    routes = Blueprint("govern", __name__)
    routes.get("/")(views.models)
    routes.get("/model")(views.model)
    routes.get("/report")(views.report)
    routes.get("/api/user")(views.api_user)
    routes.post("/decide")(views.decide)
    routes.post("/api/decide")(views.api_decide)
    routes.errorhandler(GovernError)(views.refused)

    @routes.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return routes
