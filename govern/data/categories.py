"""One name for each category, however its letter case and spacing vary."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from govern.config.values import label

TRUE = ("1", "true", "yes", "y", "t", "treated")
FALSE = ("0", "false", "no", "n", "f", "untreated", "control", "holdout")
INVISIBLE = "\0\u200b\ufeff"


def tidy(value: str) -> str:
    """A whole number loses its `.0`, and its `,0`."""
    return re.sub(r"^(-?\d+),0$", r"\1", " ".join(label(value.strip(INVISIBLE)).split()))


def key(value: str) -> str:
    return tidy(value).casefold()


def learn(known: dict[str, str], counts: Iterable[tuple[str, int]]) -> None:
    """Add each new category under its commonest spelling."""
    totals: dict[str, int] = {}
    for value, count in counts:
        totals[tidy(value)] = totals.get(tidy(value), 0) + count
    truths = _truths(known)
    for name in sorted(totals, key=lambda name: (-totals[name], name.swapcase())):
        known.setdefault(key(name), truths.get(key(name), name))


def _truths(known: Mapping[str, str]) -> dict[str, str]:
    """Where the categories are a yes and a no, every word for either means that one."""
    if len(known) > len(TRUE) + len(FALSE) or not set(known) <= {*TRUE, *FALSE}:
        return {}
    yes, no = ({name for word, name in known.items() if word in words} for words in (TRUE, FALSE))
    if len(yes) != 1 or len(no) != 1:
        return {}
    return dict.fromkeys(TRUE, yes.pop()) | dict.fromkeys(FALSE, no.pop())


@dataclass(frozen=True)
class Spellings:
    known: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column of categories, their names by their keys. A column of exact text is not among them."""
    numbered: Collection[str] = ()
    """Columns whose categories are numbers, and which a model takes as numbers."""

    def names(self, column: str, values: Sequence[str]) -> list[str]:
        if column not in self.known:
            return list(values)
        known = self.known[column]
        keys = [key(value) for value in values]
        if any(each not in known for each in keys):
            known = dict(known)
            learn(known, ((value, 1) for value in values))
        return [known[each] for each in keys]
