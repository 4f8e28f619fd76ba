"""What the steps of one monitor's run work with, beside its settings and its clock."""

from dataclasses import dataclass, field

from govern.data.contents import Pulled
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services
from govern.ledger.formats.blobs import PROFILE
from govern.pipeline.log_reader import Baseline, LogReader
from govern.pipeline.model_store import MlflowModelStore, ModelStore
from govern.pipeline.settings import MonitorSettings


def source_cache(settings: MonitorSettings) -> str:
    return f"{'accepted' if settings.accepted else 'written'} source {settings.model}/{settings.name}"


@dataclass(frozen=True)
class RunServices(Services):
    reader: LogReader
    models: ModelStore
    _built: dict[str, Baseline] = field(default_factory=dict)

    @classmethod
    def open(cls, settings: MonitorSettings, services: Services) -> "RunServices":
        with services.ledger.read() as session:
            reader = LogReader(settings, session.cached(source_cache(settings), Pulled))
        return cls(services.ledger, services.registry, reader, MlflowModelStore(services.registry, settings.model))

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
