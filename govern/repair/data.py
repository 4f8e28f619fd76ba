"""What a repair starts from, and what it produces."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from govern.config.project import Monitor
from govern.config.values import DAYS
from govern.data.rows import Rows
from govern.metrics.evidence.group_stats import Evidence
from govern.policy.schema import Policy
from govern.repair import splits
from govern.repair.packaging.model import Model


@dataclass(frozen=True, eq=False)
class RepairData:
    monitor: Monitor
    policy: Policy
    champion: Model
    rows: Rows
    """Matured, valid and labelled, in time order, with the champion's scores. Those are NaN where it has no fair
    one."""
    raw: np.ndarray
    """The same scores before the champion's layer."""
    onset: datetime
    """When the harm began."""
    reference: Evidence | None = None
    prior: list[float] | None = None
    project: Path = Path()

    @cached_property
    def scored(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.raw[:, 0]))

    @cached_property
    def gate(self) -> np.ndarray:
        return splits.hold_out(self.rows, self.scored, self.onset, splits.GATE_SHARE, "to test a repair on")

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The champion's scored rows before the gate."""
        return self.scored[: -len(self.gate)]

    @cached_property
    def steady(self) -> np.ndarray:
        """The rows just before the gate that must have a say in the level of the scores."""
        end, period = int(self.gate[0]), timedelta(days=DAYS[self.monitor.window])
        size = splits.steady_rows(self.rows, end, period, self.monitor.outcomes_final_after) if end else 0
        return np.arange(max(end - size, 0), end)

    def span(self, at: np.ndarray) -> dict[str, Any]:
        """Which rows those are, for the record."""
        rows = self.rows.take(at)
        digest = hashlib.sha256(rows.time.tobytes() + rows.label.tobytes())
        if "id" in rows.roles.column_names:
            digest.update("\n".join(map(str, rows.roles["id"].to_pylist())).encode())
        first, last = (rows.time[end].item().isoformat() for end in (0, -1))
        return {"from": first, "to": last, "rows": len(at), "hash": digest.hexdigest()[:16]}


@dataclass(frozen=True, eq=False)
class Proposal:
    """A challenger before the gate."""

    model: Model
    action: str
    method: str
    fitted_on: np.ndarray
    tuned_on: np.ndarray
    """The rows that set its layer and threshold."""
    prior: list[float] | None
    details: dict[str, Any] = field(default_factory=dict)
