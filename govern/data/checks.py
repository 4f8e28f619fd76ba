"""The result of a check on a window's rows. It holds counts and places, and never values."""

from dataclasses import dataclass

FAR = "times near the rest"
"""The check of the few rows that are dated far from all others. They claim no window, so they spoil none."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str = ""
    """One that has passed can still have something to tell, such as a few rows that were set aside."""
    blocking: bool = True
    """False for an expectation of severity `warning` or `info`, which is counted but quarantines nothing."""


def failures(checks: list[Check]) -> list[Check]:
    """Those that quarantine a window."""
    return [check for check in checks if check.blocking and not check.passed]


def failure_text(checks: list[Check]) -> str:
    return "; ".join(f"{check.name}: {check.detail}" for check in failures(checks))
