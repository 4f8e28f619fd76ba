"""Step 4: check a window's rows, and tell them apart by the version that scored them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from govern.data import population
from govern.data.checks import Check
from govern.data.faults import Fault
from govern.data.rows import Rows
from govern.pipeline.plan import Timeline
from govern.pipeline.settings import MonitorSettings

if TYPE_CHECKING:
    from govern.data.log import ScoringLog
    from govern.data.sifting import Sifted


def versions_of(rows: Rows, champions: Timeline) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of versions: by the log's version column, else by the timeline of champions."""
    names = [version for _, version in champions]
    places = np.searchsorted(np.array([since for since, _ in champions[1:]], "datetime64[us]"), rows.time, "right")
    if "version" in rows.roles.column_names:
        logged = rows.roles["version"].combine_chunks().dictionary_encode()
        codes = logged.indices.fill_null(-1).to_numpy()
        places = np.where(codes < 0, places, codes + len(names))
        names += logged.dictionary.to_pylist()
    unique = list(dict.fromkeys(names))
    return np.array([unique.index(name) for name in names])[places], unique


def by_version(rows: Rows, champions: Timeline) -> Iterator[tuple[str, Rows]]:
    """A window with no rows belongs to the champion at its start."""
    places, names = versions_of(rows, champions)
    counts = np.bincount(places, minlength=len(names))
    for at, version in enumerate(names):
        if counts[at] or (not len(rows) and at == 0):
            yield version, rows if counts[at] == len(rows) else rows.take(places == at)


def sifted_rows(
    log: "ScoringLog", rows: Rows, champions: Timeline, is_version: Callable[[str], bool], model: str
) -> "Sifted":
    """A quarantined window loses a version column that cannot be believed."""
    if "version" not in rows.roles.column_names:
        return log.sift(rows)
    places, names = versions_of(rows, champions)
    stray = np.array([not is_version(name) for name in names])[places]
    sifted = log.sift(rows, [Fault("known versions", f"name a version that '{model}' does not have", stray)])
    return replace(sifted, rows=sifted.rows.without_roles("version")) if stray.any() and not sifted.valid else sifted


def expectations_met(settings: MonitorSettings, log: "ScoringLog", rows: Rows, final: bool) -> list[Check]:
    """The suite sees every row that the source has, bad ones too."""
    if not settings.suite or not len(rows):
        return []
    counted = population.counted(rows, settings.monitor, final)
    return settings.suite.validate(counted, log.as_logged(rows), settings.monitor, log.header, final)
