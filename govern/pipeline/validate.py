"""Step 4: check a window's rows, and tell them apart by the version that scored them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from govern.data.checks import Check, built_in, counted
from govern.data.log import ScoringLog
from govern.data.rows import Rows
from govern.pipeline.plan import Due, Timeline
from govern.pipeline.settings import MonitorSettings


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


def validate(
    settings: MonitorSettings, log: ScoringLog, due: Due, rows: Rows, is_version: Callable[[str], bool]
) -> tuple[Rows, list[Check]]:
    """The rows lose a version column that cannot be believed."""
    checks = built_in(rows, settings.monitor, log.index.reused_ids.get(due.window.start, 0))
    if "version" in rows.roles.column_names:
        places, names = versions_of(rows, due.champions)
        stray = np.array([not is_version(name) for name in names])[places]
        what = f"name a version that '{settings.model}' does not have"
        checks.append(counted("known versions", stray, len(rows), what))
        if stray.any():
            rows = replace(rows, roles=rows.roles.drop_columns("version"))
    if settings.suite and len(rows):
        checks += settings.suite.validate(rows, settings.monitor, log.header, due.final)
    return rows, checks
