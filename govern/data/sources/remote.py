"""File systems for what is not on this machine: S3, and any other as DuckDB sees it."""

import os
from datetime import datetime
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import FileSelector, S3FileSystem

from govern.data import sql
from govern.data.sources.storage import Storage


class _S3(ArrowFSWrapper):
    def find(self, path: str, maxdepth: int | None = None, **unused: Any) -> dict[str, dict[str, Any]]:
        """In one listing, and not one for each partition."""
        listed = self.fs.get_file_info(FileSelector(path, allow_not_found=True, recursive=maxdepth != 1))
        return {each.path: self._make_entry(each) for each in listed if each.is_file}


def s3() -> _S3:
    """Credentials and settings come from the environment, as for any AWS client."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return _S3(S3FileSystem(endpoint_override=endpoint, region=region), skip_instance_cache=True)


class _Mount(AbstractFileSystem):
    """One source's files under a protocol of their own, so that two sources can have different logins."""

    cachable = False

    def __init__(self, storage: Storage, protocol: str) -> None:
        super().__init__()
        self.storage, self.protocol = storage, protocol

    def _name(self, path: str) -> str:
        return path.removeprefix(f"{self.protocol}://")

    def open(self, path: str, *unused: Any, **also_unused: Any) -> IO[bytes]:
        return self.storage.open(self._name(path))

    def info(self, path: str, **unused: Any) -> dict[str, Any]:
        return {
            "name": path,
            "type": "file",
            "size": self.storage.filesystem.size(self.storage.path_of(self._name(path))),
        }

    def glob(self, path: str, *unused: Any, **also_unused: Any) -> list[str]:
        return [path]

    def unstrip_protocol(self, name: str) -> str:
        return name

    def modified(self, path: str) -> datetime:
        return self.storage.files[self._name(path)].modified or datetime.now()


def mount(db: sql.Database, storage: Storage) -> str:
    """Returns the prefix under which DuckDB finds the files by their names."""
    protocol = sql.fresh("mount").replace("_", "")
    db.register_filesystem(_Mount(storage, protocol))
    return f"{protocol}://"
