"""What the readers of lake tables share."""

from collections.abc import Iterator
from contextlib import contextmanager

from govern.errors import GovernError, InputError, ServiceError


@contextmanager
def failures(label: str, kind: str) -> Iterator[None]:
    """The libraries' own words may quote a row, or a key."""
    try:
        yield
    except GovernError:
        raise
    except ImportError:
        raise InputError(
            f"{label}: to read this {kind} table, install govern with the `{kind.lower()}` extra."
        ) from None
    except Exception as error:
        raise ServiceError(f"{label}: the {kind} table cannot be read ({type(error).__name__}).") from None
