"""The failures that users are told about in words, with the exit status of each."""

import difflib
import os
import re
import traceback
from collections.abc import Iterable
from pathlib import Path


class GovernError(Exception):
    """Its text is safe to show, send and store: it holds no secret and no customer row."""

    exit_status = 2


class InputError(GovernError, ValueError):
    """Bad configuration or input."""


class UsageError(InputError):
    """The command was wrong, and not the project. Nobody else needs to hear of it."""


class ServiceError(GovernError):
    """MLflow, a database, Prefect or an alert channel failed."""

    exit_status = 3


class DamagedLedger(ServiceError):
    """Takes what is wrong, in a few words."""

    def __str__(self) -> str:
        return f"The ledger is damaged: {self.args[0]}. Run `govern audit verify`."


def redact(text: object) -> str:
    """Text without the credentials that a URL in it may carry."""
    text = re.sub(r"(\w://)(?:\S*@|[^\s/:@]*:(?!\d+\b)[^\n]*@)", r"\1", str(text))
    return re.sub(r"(?i)\b(password|pwd|token|secret|signature|key)=[^&;\s]+", r"\1=...", text)


def suggest(word: object, choices: Iterable[str], shown: int = 12) -> str:
    """A sentence naming the nearest choice, or the choices when none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    names = list(by_lower.values())
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return f"Choose from: {', '.join(names[:shown])}{more}." if names else "There are none to choose from."


def explained(error: Exception) -> GovernError:
    """A library's message may quote customers' values, so an unforeseen error is told by its type and place alone."""
    if isinstance(error, GovernError):
        return error
    if os.environ.get("GOVERN_DEBUG"):
        raise error
    if isinstance(error, OSError) and error.strerror:
        return ServiceError(f"{error.filename or 'A file or connection'}: {error.strerror}.")
    ours = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(__file__).parent in Path(frame.filename).parents
    ]
    place = f" in {Path(ours[-1].filename).name}, line {ours[-1].lineno}" if ours else ""
    return ServiceError(f"Unexpected {type(error).__name__}{place}. Set GOVERN_DEBUG=1 to see the traceback.")
