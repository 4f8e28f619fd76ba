"""What the steps of one monitor's run work with, beside its settings and its clock."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from govern.data.contents import Pulled
from govern.errors import GovernError
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services
from govern.integrations.model_files import Saved
from govern.integrations.registry import CHAMPION
from govern.ledger.formats.blobs import PROFILE
from govern.pipeline.log_reader import Baseline, LogReader
from govern.pipeline.model_store import MlflowModelStore, ModelStore
from govern.pipeline.settings import MonitorSettings
from govern.scratch import scratch_folder


def source_cache(settings: MonitorSettings) -> str:
    return f"{'accepted' if settings.accepted else 'written'} source {settings.model}/{settings.name}"


def signature_of(services: Services, model: str) -> dict[str, str]:
    """The types of the champion's inputs. A model can be watched without them, and without its files."""
    with suppress(GovernError), scratch_folder() as folder:
        if champion := services.registry.alias(model, CHAMPION):
            services.registry.download(model, champion, folder, "MLmodel")
            return Saved(folder).input_types
    return {}


@dataclass(frozen=True)
class RunServices(Services):
    reader: LogReader
    models: ModelStore
    _built: dict[str, Baseline] = field(default_factory=dict)

    @classmethod
    def open(cls, settings: MonitorSettings, services: Services) -> "RunServices":
        with services.ledger.read() as session:
            remembered = session.cached(source_cache(settings), Pulled)
        reader = LogReader(settings, remembered, signature=partial(signature_of, services, settings.model))
        return cls(services.ledger, services.registry, reader, MlflowModelStore(services.registry, settings.model))

    def remember_source(self, contents: Pulled) -> None:
        key = source_cache(self.reader.settings)
        with self.ledger.read() as session:
            remembered = session.cached(key, Pulled)
        if self.ledger.exists and (not remembered or remembered.signature != contents.signature):
            with self.ledger.write() as session:
                session.cache(key, contents)

    def baseline(self, record: ModelRecord, version: str, threshold: float | None) -> Baseline:
        """A repair's own, where it suits this monitor. Else govern.yaml's reference, at `threshold`."""
        name, challenger = self.reader.settings.name, record.challengers.get(version)
        terms = record.monitors[name].terms
        assert terms
        if not challenger or not challenger.built.profile or not challenger.suits(name, terms):
            return self.reader.baseline(terms.threshold if threshold is None else threshold)
        if version not in self._built:
            with self.ledger.read() as session:
                fitted = session.get(record.model, PROFILE, challenger.built.profile)
            self._built[version] = Baseline(challenger.built.threshold, fitted)
        return self._built[version]
