"""Checks that every window must pass, whatever its suite says. Results hold counts and never values."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from govern.config.task import Task
from govern.data.rows import CONFLICTING, UNKNOWN_LABEL, Rows

SUM_TOLERANCE = 0.02
"""Class scores rounded to two decimals miss 1 by about this much."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str = ""
    blocking: bool = True
    """False for an expectation of severity `warning` or `info`, which is counted but quarantines nothing."""


def counted(name: str, bad: int | np.ndarray | np.bool_, rows: int, what: str) -> Check:
    count = int(np.count_nonzero(bad) if isinstance(bad, np.ndarray) else bad)
    return Check(name, not count, f"{count:,} of {rows:,} rows {what}" if count else "")


def built_in(rows: Rows, task: Task, reused_ids: int = 0) -> list[Check]:
    n, named, scores = len(rows), task.columns, rows.scores
    if not n:
        return [Check("rows present", False, "there are no predictions")]
    checks = [Check("rows present", True)]
    if "id" in rows.roles.column_names:
        repeated = n - pc.count_distinct(rows.roles["id"]).as_py() + reused_ids
        checks.append(counted("ids unique", repeated, n, f"have a missing or repeated '{named.id}'"))
    columns = ", ".join(f"'{name}'" for name in named.score.values())
    checks.append(counted("scores present", ~np.isfinite(scores).all(axis=1), n, f"have no number in {columns}"))
    if task.probabilities:
        outside = ((scores < 0) | (scores > 1)).any(axis=1)
        hint = f"have {columns} outside 0 to 1 (for other scales set `score_kind` to percent or rank)"
        checks.append(counted("scores in range", outside, n, hint))
    if task.classes:
        off = np.abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE + 0.001 * len(task.classes)
        checks.append(counted("scores add up", off, n, "have class scores that do not add up to 1"))
    known = ", ".join(rows.labels)
    checks.append(
        counted("known labels", rows.label == UNKNOWN_LABEL, n, f"have a '{named.outcome}' other than {known}")
    )
    checks.append(counted("outcomes agree", rows.label == CONFLICTING, n, "have outcomes that contradict each other"))
    if (decision := rows.role("decision")) is not None:
        checks.append(counted("known decisions", decision == UNKNOWN_LABEL, n, f"have an unknown '{named.decision}'"))
    if rows.weight is not None:
        bad = ~(np.isfinite(rows.weight) & (rows.weight >= 0)) | (not rows.weight.any())
        checks.append(counted("weights valid", bad, n, f"have a missing or negative '{named.weight}', or all are 0"))
    for name in (name for name in dict.fromkeys(task.money_columns) if name in rows.columns.column_names):
        checks.append(counted(f"{name} present", ~np.isfinite(rows.numbers(name)), n, f"have no amount in '{name}'"))
    if "unreadable" in rows.roles.column_names:
        culprits = rows.roles["unreadable"].drop_null()
        names = ", ".join(f"'{name}'" for name in sorted(culprits.unique().to_pylist()))
        checks.append(counted("values readable", len(culprits), n, f"have a value of the wrong kind in {names}"))
    return checks


def failures(checks: list[Check]) -> list[Check]:
    """Those that quarantine a window."""
    return [check for check in checks if check.blocking and not check.passed]


def failure_text(checks: list[Check]) -> str:
    return "; ".join(f"{check.name}: {check.detail}" for check in failures(checks))
