"""Plain files, of any mix of formats."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import PurePosixPath

from govern.config.task import Source
from govern.data import sql
from govern.data.sources.names import Wanted, plain
from govern.data.sources.protocol import Column, Part, SourceFragment, UnreadablePart, file_label
from govern.data.sources.storage import COMPRESSIONS, Storage
from govern.errors import InputError

READERS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "delimited": (".csv", ".tsv", ".txt"),
    "json_lines": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx",),
    "columnar": (".orc", ".feather", ".arrow"),
}
"""The module that reads each kind of file."""
UNREAD = (".avro", ".xls", ".zip", ".bz2", ".xz", ".br", ".lz4", ".snappy", ".deflate")
"""Data, and so never skipped in silence."""
NOT_DATA = re.compile(r"(readme|licen[sc]e)(\.txt)?|([\da-f-]{36}-)?manifest(\.\w+)?|.*\$folder\$", re.I)


@dataclass(frozen=True)
class Opening:
    """What a reader of one format works with."""

    db: sql.Database
    source: Source
    storage: Storage
    wanted: Wanted
    prefix: str

    def listed(self, names: Sequence[str]) -> str:
        return f"[{sql.texts(self.prefix + name if self.prefix else glob.escape(name) for name in names)}]"

    @property
    def part(self) -> str:
        return f"substr(filename, {len(self.prefix) + 1})" if self.prefix else "filename"

    def together(self, names: Sequence[str], read: Callable[[Sequence[str]], None]) -> None:
        """Read the files at once. If that fails, find out which one is to blame."""
        try:
            with sql.reading(file_label(names[0])):
                read(names)
        except InputError as error:
            if len(names) == 1:
                raise UnreadablePart(str(error), names[0]) from None
            self.together(names[: len(names) // 2], read)
            self.together(names[len(names) // 2 :], read)
            raise


@contextmanager
def decoding(name: str, form: str, *failures: type[Exception]) -> Iterator[None]:
    failures = (OSError, EOFError, *failures)
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise UnreadablePart(f"{file_label(name)}: not UTF-8 text. Save the file as UTF-8.", name) from None
    except failures as error:
        cause = getattr(error, "strerror", None) or f"it is cut short, or is not {form}"
        raise UnreadablePart(f"{file_label(name)}: cannot be read: {cause}.", name) from None


def _suffix(name: str) -> str:
    """Without a compression's, or the number or date of a rotated file."""
    suffixes = PurePosixPath(name.lower().partition("?")[0] if "://" in name else name.lower()).suffixes
    own = [each for each in suffixes if each not in COMPRESSIONS and not re.fullmatch(r"\.[\d_-]+", each)]
    return re.sub(r"[-_][\d_-]+$", "", own[-1]) if own else ""


def _partition_keys(name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"(?<=/)([^/=]+)=[^/]*(?=/)", name)))


def _with_partitions(fragment: SourceFragment, keys: Sequence[str]) -> SourceFragment:
    """A folder such as `region=eu` gives a column to the files that lack it."""
    own, header = {plain(name) for name, _ in fragment.header}, list(fragment.header)
    for key in keys:
        if plain(key) not in own:
            value = f"url_decode(regexp_extract({fragment.part}, {sql.text(f'.*/{re.escape(key)}=([^/]*)/')}, 1))"
            header.append((key, Column(f"nullif({value}, '__HIVE_DEFAULT_PARTITION__')", "VARCHAR")))
    return replace(fragment, header=header)


class Files:
    def __init__(self, source: Source, storage: Storage) -> None:
        self.source, self.storage, self.label = source, storage, storage.label

    def _is_data(self, name: str) -> bool:
        if not self.storage.is_folder:
            return True
        known = {"", *UNREAD, *(suffix for suffixes in READERS.values() for suffix in suffixes)}
        return _suffix(name) in known and not NOT_DATA.fullmatch(name.rpartition("/")[2])

    @cached_property
    def parts(self) -> dict[str, Part]:
        parts = {name: part for name, part in self.storage.files.items() if self._is_data(name)}
        if not parts:
            raise InputError(f"{self.label} matches no file.")
        return parts

    def _reader(self, name: str) -> str:
        suffix = _suffix(name)
        for reader, suffixes in READERS.items():
            if suffix in suffixes:
                return reader
        if suffix in UNREAD:
            raise InputError(
                f"{file_label(name)}: govern does not read {suffix} files. Use Parquet, CSV or JSON Lines."
            )
        # Athena gives its files no extension.
        with self.storage.open(name) as file:
            start = file.read(4)
        if start == b"PAR1":
            return "parquet"
        if start.startswith((b"ORC", b"ARRO")):
            return "columnar"
        with decoding(name, "text"), self.storage.open_text(name) as text:
            return "json_lines" if text.read(100).lstrip().startswith(("{", "[")) else "delimited"

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        prefix = ""
        if not self.storage.is_local:
            from govern.data.sources.remote import mount

            prefix = mount(db, self.storage)
        opening, alike = Opening(db, self.source, self.storage, wanted, prefix), defaultdict(list)
        for name in sorted(parts):
            if name.lower().endswith(".zst"):  # DuckDB reads one that is cut short as if it were whole
                with decoding(name, "Zstandard"), self.storage.open_text(name) as text:
                    while text.buffer.read(2**24):
                        pass
            alike[self._reader(name), _partition_keys(name)].append(name)
        for (reader, keys), names in alike.items():
            for fragment in import_module(f"{__package__}.{reader}").read(opening, names):
                yield _with_partitions(fragment, keys)
