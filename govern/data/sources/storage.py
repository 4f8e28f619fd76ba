"""The files that a path setting means, on this machine or at any fsspec URL."""

import io
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import fsspec
import pyarrow as pa
from fsspec.utils import glob_translate

from govern.config.yamlfile import shown
from govern.data.sources.protocol import Part
from govern.errors import GovernError, InputError, ServiceError

TableFormat = Literal["Delta", "Iceberg", "Hudi"]
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
PACKAGES = {"gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "abfss": "adlfs", "adl": "adlfs"}
TIMES = ("mtime", "LastModified", "last_modified", "updated")
MARKS = (*TIMES, "created", "ETag", "etag", "generation", "md5Hash")
"""What file systems say of a file that changes when it does."""


def _filesystem(url: str) -> tuple[Any, str]:
    scheme, _, rest = url.partition("://")
    if not rest:
        return fsspec.filesystem("file"), url
    if scheme in ("s3", "s3a"):
        from govern.data.sources.remote import s3

        return s3(), rest.rstrip("/")
    if scheme.rpartition("::")[2] not in fsspec.available_protocols():
        raise InputError(f"fsspec has no file system '{scheme}'. For a database write {{url: ..., table: ...}}.")
    try:
        filesystem, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except ImportError:
        package = PACKAGES.get(scheme, f"fsspec's package for {scheme}://")
        raise InputError(f"{shown(url)}: to read it, install {package}.") from None
    return filesystem, path


def _part(info: dict[str, Any]) -> Part:
    marks = [str(info[key]) for key in MARKS if info.get(key)]
    time = next((info[key] for key in TIMES if info.get(key)), None)
    if isinstance(time, int | float):
        time = datetime.fromtimestamp(time, UTC)
    modified = time.astimezone(UTC).replace(tzinfo=None) if isinstance(time, datetime) else None
    return Part(f"{info.get('size')}:{marks or uuid.uuid4()}", modified)


def _is_hidden(relative: str) -> bool:
    """Spark's `_SUCCESS` and `_temporary`, editors' lock files and half-written hidden files are not data."""
    return any(step.startswith((".", "_", "~$")) and "=" not in step for step in relative.split("/"))


class Storage:
    """A file is named by its path here, and elsewhere by a URL without the login."""

    def __init__(self, pattern: str) -> None:
        self.pattern, self.label = pattern, shown(pattern)
        self.is_local = "://" not in pattern
        with self.reaching():
            self.filesystem, self.path = _filesystem(pattern)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """A library's own words may hold a signed URL or a key."""
        try:
            yield
        except GovernError:
            raise
        except Exception as error:
            if self.is_local:
                raise
            cause = re.search(r"AWS Error (\w+)", str(error))
            raise ServiceError(
                f"{self.label} cannot be read ({cause[1] if cause else type(error).__name__})."
            ) from None

    def _name(self, path: str) -> str:
        return path if self.is_local or "://" in path else f"{self.pattern.partition('://')[0]}://{path}"

    def path_of(self, name: str) -> str:
        return name if self.is_local or "://" in self.path else name.partition("://")[2]

    def open(self, name: str) -> IO[bytes]:
        with self.reaching():
            file: IO[bytes] = self.filesystem.open(self.path_of(name), "rb")
        return file

    def open_text(self, name: str) -> io.TextIOWrapper:
        compression = COMPRESSIONS.get(PurePosixPath(name.lower()).suffix)
        return io.TextIOWrapper(pa.input_stream(self.open(name), compression), "utf-8-sig", newline="")

    @cached_property
    def root(self) -> str:
        """The part of the path before any wildcard. A name that exists is taken as it is, brackets and all."""
        if self.is_local:
            return str(next(each for each in (Path(self.path), *Path(self.path).parents) if each.exists()))
        wildcard = re.search(r"[*?\[]", self.path)
        with self.reaching():
            if not wildcard or self.filesystem.exists(self.path):
                return self.path
        return self.path[: wildcard.start()].rpartition("/")[0]

    @cached_property
    def is_folder(self) -> bool:
        with self.reaching():
            return self.root == self.path and not self.filesystem.isfile(self.path)

    def _walk(self, folder: str, depth: int | None) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, info in self.filesystem.find(folder, maxdepth=depth, detail=True).items():
            if not info.get("islink"):
                yield path, info
            elif Path(path).is_file():
                yield path, self.filesystem.info(path)
            elif not Path(folder).resolve().is_relative_to(Path(path).resolve()):
                yield from self._walk(path, depth)

    @cached_property
    def files(self) -> dict[str, Part]:
        with self.reaching():
            if self.root == self.path and not self.is_folder:
                return {self._name(self.path): _part(self.filesystem.info(self.path))}
            pattern = self.path[len(self.root) :].strip("/") or "**"
            fits, files = re.compile(glob_translate(pattern)), {}
            for path, info in sorted(self._walk(self.root, None if "**" in pattern else pattern.count("/") + 1)):
                relative = path[len(self.root) :].strip("/")
                if fits.match(relative) and not _is_hidden(relative):
                    files[self._name(path)] = _part(info)
        if not files:
            exists = re.search("[*?]", self.pattern) or (self.is_local and self.is_folder)
            raise InputError(f"{self.label} {'matches no file' if exists else 'does not exist'}.")
        return files

    def _format_of(self, folder: str) -> TableFormat | None:
        with suppress(OSError):  # a folder above the data may be closed to this user
            if self.filesystem.isdir(f"{folder}/_delta_log"):
                return "Delta"
            if self.filesystem.isdir(f"{folder}/.hoodie"):
                return "Hudi"
            if self.filesystem.isdir(f"{folder}/metadata") and self.iceberg_versions(folder):
                return "Iceberg"
        return None

    def iceberg_versions(self, folder: str) -> list[str]:
        paths = self.filesystem.ls(f"{folder}/metadata", detail=False)
        return [self._name(path) for path in paths if path.endswith(".metadata.json")]

    def table_format(self) -> TableFormat | None:
        """A table's folder also holds files whose rows were replaced, so it is never read as plain files."""
        if self.path.endswith(".metadata.json"):
            return "Iceberg"
        if self.root == self.path and not self.is_folder:
            return None
        with self.reaching():
            own = self._format_of(self.path) if self.is_folder else None
            if own in ("Delta", "Iceberg"):
                return own
            # A table's partitions are many, and none of them is itself a table.
            folders = {str(each) for name in self.files for each in PurePosixPath(self.path_of(name)).parents}
            for folder in sorted(each for each in folders if not re.search(r"(=[^/]*|/[\d-]+|^\.?/?)$", each)):
                if kind := self._format_of(folder):
                    raise InputError(self._refusal(folder, kind))
            if own:
                raise InputError(self._refusal(self.path, own))
        return None

    def _refusal(self, folder: str, kind: TableFormat) -> str:
        table = shown(self._name(folder))
        if kind == "Hudi":
            return f"{table} is a Hudi table, which govern cannot read. Query it through a database, or export it."
        return (
            f"{self.label} takes files out of the {kind} table {table}, and some may hold replaced rows. "
            "Name the table's own folder, and choose rows with `where`."
        )
