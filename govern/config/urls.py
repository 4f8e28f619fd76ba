"""URLs that carry a login. Where a password could be taken for part of the address, it would show in messages."""

import re
from typing import TYPE_CHECKING

from govern.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import URL

ENCODE = "has an @ that may be part of its password. Percent-encode the password: write @ as %40, / as %2F and # as %23"


def is_unclear(url: str) -> bool:
    """Whether an address follows another @ than the one at which a database driver ends the password."""
    after = re.fullmatch(r"[\w+]+://[^:/]*:[^@]*@(.*@.*)", url, re.S)
    return bool(after and not re.fullmatch(r"[^@]*/[^@]*\?(?:\w+=[^&@]*(?:@[^&/:]*)?(?:&|$))+", after[1]))


def spills_over(url: str) -> bool:
    """Whether a password holds a character that ends the address for everything but a database driver."""
    return bool(re.match(r"[\w+]+://[^:/?#]*:[^/?#]*[/?#].*@", url))


def database_url(text: str, setting: str) -> "URL":
    import sqlalchemy as sa

    if is_unclear(text):
        raise InputError(f"{setting} {ENCODE}.")
    try:
        return sa.make_url(text.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"{setting} is not a database URL such as postgresql://host/database.") from None
