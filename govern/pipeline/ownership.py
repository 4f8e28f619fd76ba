"""Which of a shared ledger's records are this project's."""

import os
import socket

from govern.config.project import Project
from govern.errors import InputError
from govern.governance.promotions import is_same_model
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services
from govern.ledger.formats import digest
from govern.ledger.formats import entries as e


def project_id(project: Project) -> str:
    """Tells this project's monitors from others' on a shared ledger. Empty where the ledger is the project's own."""
    if project.ledger_url.startswith(f"sqlite:///{project.folder}{os.sep}") and ".." not in project.ledger_url:
        return ""
    return digest(socket.gethostname(), project.folder.resolve())


def found_in_mlflow(services: Services, record: ModelRecord) -> bool:
    try:
        registered = services.registry.model(record.model)
    except InputError:
        return False
    with services.ledger.read() as session:
        return is_same_model(session, record, registered)


def is_own_record(project: Project, services: Services, record: ModelRecord) -> bool:
    """Whether the ledger's record of that name is about this project's model. MLflow is asked only in doubt."""
    if not record.promotions or (record.located and record.located.address == services.registry.address):
        return True
    if any(monitor.declared.project == project_id(project) for monitor in record.monitors.values()):
        return True
    return found_in_mlflow(services, record)


def former_monitors(project: Project, services: Services) -> list[tuple[str, str]]:
    """The model and name of each monitor that this project has run, and that govern.yaml no longer has."""
    with services.ledger.read() as session:
        declared = {(each.model, each.monitor): each.payload for each in session.entries_of(e.MonitorDeclared)}
    present = {(monitor.model, name) for name, monitor in project.settings.monitors.items()}
    own = project_id(project)
    return [
        key
        for key, said in declared.items()
        if isinstance(said, e.MonitorDeclared) and said.project == own and key not in present
    ]
