"""Which files a path setting means."""

import re
from pathlib import Path

from govern.config.yamlfile import shown
from govern.errors import InputError

KINDS = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}


def kind(path: str) -> str | None:
    return KINDS.get(Path(path.lower().removesuffix(".gz")).suffix)


def find(pattern: str) -> dict[str, str]:
    """Each file that a file name, folder or glob names, with a signature that changes when the file does."""
    path = Path(pattern)
    root = next(folder for folder in (path, *path.parents) if folder.exists())
    if path.is_dir():
        found = [file for file in path.rglob("*") if kind(file.name)]
    elif root == path:
        found = [path]
    else:
        found = list(root.glob(str(path.relative_to(root))))
    # Spark's `_SUCCESS`, editors' lock files and half-written hidden files are not data.
    files = [file for file in found if file.is_file() and (file == path or not file.name.startswith((".", "_", "~$")))]
    if not files:
        missing = "matches no file" if re.search(r"[*?]", pattern) or path.is_dir() else "does not exist"
        raise InputError(f"{shown(pattern)} {missing}.")
    stats = {str(file): file.stat() for file in sorted(files)}
    return {file: f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for file, stat in stats.items()}
