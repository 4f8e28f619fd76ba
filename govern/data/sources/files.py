"""Which files a path setting means, on this machine or in S3."""

import gzip
import io
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

from govern.config.yamlfile import shown
from govern.errors import InputError, ServiceError

KINDS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}
KINDS |= dict.fromkeys((".csv", ".tsv", ".txt"), "csv") | dict.fromkeys((".jsonl", ".ndjson", ".json"), "json")
S3 = "s3://"


def kind(path: str) -> str | None:
    return KINDS.get(Path(path.lower().removesuffix(".gz")).suffix)


def s3() -> Any:
    """Credentials and settings come from the environment, as for any AWS client."""
    from pyarrow.fs import S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return S3FileSystem(
        endpoint_override=endpoint, region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    )


def open_bytes(path: str) -> IO[bytes]:
    return s3().open_input_file(path.removeprefix(S3)) if path.startswith(S3) else Path(path).open("rb")


def open_text(path: str) -> IO[str]:
    if not path.lower().endswith(".gz"):
        return io.TextIOWrapper(open_bytes(path), "utf-8-sig", newline="")
    return gzip.open(open_bytes(path) if path.startswith(S3) else path, "rt", encoding="utf-8-sig", newline="")


def _is_data(relative: str) -> bool:
    """Spark's `_SUCCESS` and `_temporary`, editors' lock files and half-written hidden files are not data."""
    return not any(part.startswith((".", "_", "~$")) and "=" not in part for part in relative.split("/"))


def _local(pattern: str) -> dict[str, str]:
    path = Path(pattern)
    root = next(folder for folder in (path, *path.parents) if folder.exists())
    files = [path]
    if path.is_dir() or root != path:
        every = (
            (file for file in path.rglob("*") if kind(file.name))
            if root == path
            else root.glob(str(path.relative_to(root)))
        )
        files = [file for file in every if file.is_file() and _is_data(file.relative_to(root).as_posix())]
    stats = {str(file): file.stat() for file in sorted(files)}
    return {file: f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for file, stat in stats.items()}


def _in_s3(pattern: str) -> dict[str, str]:
    from pyarrow.fs import FileSelector

    path, system = pattern.removeprefix(S3).rstrip("/"), s3()
    wild = re.search(r"[*?\[]", path)
    root = path[: wild.start()].rpartition("/")[0] if wild else path
    try:
        files = [] if wild or not (info := system.get_file_info(path)).is_file else [info]
        if not files:
            for each in system.get_file_info(FileSelector(root, allow_not_found=True, recursive=True)):
                deep_enough = "**" in path or each.path.count("/") == path.count("/")
                named = deep_enough and fnmatchcase(each.path, path.replace("**/", "*")) if wild else kind(each.path)
                files += [each] if each.is_file and named and _is_data(each.path[len(root) + 1 :]) else []
    except OSError as error:
        cause = re.search(r"AWS Error (\w+)", str(error))
        raise ServiceError(f"{pattern}: S3 failed ({cause[1] if cause else type(error).__name__}).") from None
    return {S3 + each.path: f"{each.size}:{each.mtime_ns}" for each in sorted(files, key=lambda each: each.path)}


def find(pattern: str) -> dict[str, str]:
    """Each file that a file name, folder or glob names, with a signature that changes when the file does."""
    if "://" in pattern and not pattern.startswith(S3):
        raise InputError("a path must be a local one or start with s3://. For a database write {url: ..., table: ...}.")
    if not (signatures := _in_s3(pattern) if pattern.startswith(S3) else _local(pattern)):
        raise InputError(
            f"{shown(pattern)} "
            f"{'matches no file' if re.search('[*?]', pattern) or Path(pattern).is_dir() else 'does not exist'}."
        )
    return signatures
