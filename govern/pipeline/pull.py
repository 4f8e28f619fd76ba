"""Step 1: see what the sources hold, and under what terms govern.yaml would have them judged. The record is not
written to."""

from dataclasses import dataclass
from datetime import datetime

from govern.clock import Clock
from govern.data.contents import Pulled
from govern.data.windows import to_local
from govern.errors import InputError, UsageError
from govern.governance import edits
from govern.governance.monitors import MonitorRecord
from govern.governance.promotions import ForeignModel, is_same_model
from govern.governance.recorder import Services, read_record
from govern.integrations.registry import CHAMPION, RegisteredModel
from govern.ledger.formats.entries import Terms
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings


@dataclass(frozen=True)
class Pull:
    contents: Pulled
    terms: Terms


def find_model(settings: MonitorSettings, services: Services) -> RegisteredModel:
    """The model in MLflow, if it is the one that the ledger knows by that name, and has a champion to start from."""
    try:
        registered = services.registry.model(settings.model)
    except InputError as error:
        raise settings.problem("model", str(error)) from None
    with services.ledger.read() as session:
        record = read_record(session, settings.model)
        same = is_same_model(session, record, registered)
    if not same and not record.retired:
        raise ForeignModel(settings.model)
    if CHAMPION not in registered.aliases and not (same and record.promotions):
        raise settings.problem(
            "model", f"model '{settings.model}' has no alias 'champion'. Give it to the version in production."
        )
    return registered


def refuse_going_back(monitor: MonitorRecord, clock: Clock) -> None:
    if not monitor.as_of or not clock.given:
        return
    run = monitor.last_run
    reached = min(monitor.as_of, to_local(run.started_utc, clock.zone) if run and not run.replayed else datetime.max)
    if clock.as_of.date() < reached.date():
        raise UsageError(
            f"{monitor.name} has been run as of {reached:%Y-%m-%d}, and cannot go back. "
            "To replay the past use `govern backtest`, and to read it `govern status --as-of`."
        )


def pull(settings: MonitorSettings, clock: Clock, services: RunServices) -> Pull:
    reader = services.reader
    reader.parts  # noqa: B018  (a missing source is the first thing to say)
    find_model(settings, services)
    monitor = services.record(settings.model).monitors.get(settings.name)
    if monitor:
        refuse_going_back(monitor, clock)
    contents = reader.contents()
    reader.refuse_unfinished(clock)
    services.remember_source(contents)
    # A threshold that was sized on the log must not move as the log rotates.
    earlier = monitor.terms if monitor else None
    terms = settings.terms(earlier.threshold if earlier else None, contents.reference_columns)
    if not earlier or earlier.threshold is None or edits.resizes_threshold(earlier, terms):
        terms = settings.terms(reader.sized_threshold(clock.known_by), contents.reference_columns)
    return Pull(contents, terms)
