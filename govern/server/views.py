"""The review pages, and the API through which the command line decides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Response, jsonify, redirect, request

from govern.data.windows import now
from govern.errors import GovernError, InputError, ServiceError
from govern.ledger.book import Book
from govern.ledger.tables import MonitorState
from govern.pipeline.decisions import Decision, NotAllowed, previous_champion
from govern.pipeline.desk import Desk
from govern.pipeline.publish import report_html
from govern.policy.schema import Policy
from govern.report.audit_pack import champion_rows, decision_row, is_decision
from govern.report.inventory import inventory, silence
from govern.report.pages import render
from govern.report.sheet import sheets
from govern.server import access
from govern.server.access import Access, Anonymous

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


class NoSuchModel(InputError):
    """Also said of a model that the user may not read, so that its name is not given away."""


@dataclass(frozen=True)
class Views:
    desk: Desk
    access: Access

    def _state(self, book: Book, key: str | None) -> MonitorState:
        readable, state = self.access.readable(), book.monitor(key or "")
        if not state or not readable(state.model):
            raise NoSuchModel("There is no such governed model, or you may not read it.")
        if not state.policy:
            raise InputError(
                " ".join(
                    [
                        "This monitor has never run to its end.",
                        *(each.text for each in book.findings(monitor=state.key, state="open")),
                    ]
                )
            )
        return state

    def models(self) -> str:
        with self.desk.ledger.read() as book:
            return render(
                "inventory.html", lines=inventory(book, self.access.readable(), now()), user=self.access.user()
            )

    def model(self) -> Response:
        token = access.token()
        with self.desk.ledger.read() as book:
            state = self._state(book, request.args.get("monitor"))
            versions = sheets(book, state)
            sheet = next(each for each in versions if each.is_champion)
            decisions = [decision_row(each) for each in book.events(state.model) if is_decision(each)]
            page = render(
                "model.html",
                sheet=sheet,
                versions=versions,
                champions=champion_rows(book, state.model),
                decisions=decisions[-100:],
                ended=[each for each in book.findings(monitor=state.key) if each.state != "open"][:-51:-1],
                previous=previous_champion(book, state.model),
                done=decisions[-1] if "done" in request.args else None,
                silent=silence(state, [], now()),
                user=self.access.user(),
                barred=self.access.barred(state.model, sheet.policy.approvers),
                token=token,
            )
        response = Response(page)
        response.set_cookie(access.COOKIE, token, httponly=True, samesite="Lax", secure=request.is_secure, path=None)
        return response

    def report(self) -> str:
        with self.desk.ledger.read() as book:
            for sheet in sheets(book, self._state(book, request.args.get("monitor"))):
                if sheet.version == request.args.get("version"):
                    return report_html(book, sheet)
        raise NoSuchModel("govern has no record of that version.")

    def _decide(self, given: Mapping[str, Any]) -> str:
        given = {name: str(value) for name, value in given.items() if value is not None}
        with self.desk.ledger.read() as book:
            state = self._state(book, given.get("monitor"))
        actor = self.access.actor(given.get("name"))
        # Asking for a repair decides nothing, so it takes the right to edit the model and not an approver.
        approvers = () if given.get("action") == "repair" else Policy.model_validate(state.policy).approvers
        if why := self.access.barred(state.model, approvers):
            raise NotAllowed(why)
        return Decision(self.desk, state.key, actor, given.get("reason", "")).make(given)

    def decide(self) -> Any:
        access.require_own_form()
        if not (request.form.get("version") or request.form.get("finding")):
            raise InputError("The form does not say which version or finding it is about.")
        self._decide(request.form)
        return redirect(f"model?{urlencode({'monitor': request.form['monitor'], 'done': 1})}", 303)

    def api_user(self) -> Response:
        return jsonify(user=self.access.user())

    def api_decide(self) -> Response:
        access.require_no_browser()
        given = request.get_json(silent=True)
        return jsonify(message=self._decide(given if isinstance(given, dict) else {}))

    def refused(self, error: GovernError) -> Any:
        statuses = ((Anonymous, 401), (NotAllowed, 403), (NoSuchModel, 404), (ServiceError, 503))
        status = next((status for kind, status in statuses if isinstance(error, kind)), 400)
        if "/api/" in request.path:
            return jsonify(message=str(error)), status
        heading = (
            "A service failed"
            if status == 503
            else "Nothing was changed"
            if request.method == "POST"
            else "This page cannot be shown"
        )
        user = None if status == 401 else self.access.user()
        return render(
            "refused.html", heading=heading, message=str(error), monitor=request.form.get("monitor"), user=user
        ), status


def blueprint(views: Views) -> Blueprint:
    """Paths are fixed and the monitor is in the query, since MLflow's auth lists the paths that it lets through."""
    found = Blueprint("govern", __name__)
    found.get("/")(views.models)
    found.get("/model")(views.model)
    found.get("/report")(views.report)
    found.get("/api/user")(views.api_user)
    found.post("/decide")(views.decide)
    found.post("/api/decide")(views.api_decide)
    found.errorhandler(GovernError)(views.refused)

    @found.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return found
