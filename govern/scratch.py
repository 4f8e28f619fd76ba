"""Folders for rows that pass through the disk. One that a killed process left is removed by the next to make one."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX, TRAINING = "govern-scratch-", "training-"


def _lock(folder: Path) -> FileLock:
    """The operating system frees it when its holder dies."""
    return FileLock(folder / "lock", thread_local=False)


def sweep(parent: Path | None = None, prefix: str = PREFIX) -> None:
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{prefix}*/"):
        with suppress(OSError):  # it is in use, or another user's
            if not folder.is_symlink():
                with _lock(folder).acquire(blocking=False):
                    shutil.rmtree(folder)


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()


class Scratch:
    """An empty folder that lasts until it is closed or forgotten."""

    def __init__(self, parent: Path | None = None, prefix: str = PREFIX) -> None:
        sweep(parent, prefix)
        while True:
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            (folder / "files").mkdir(0o700, parents=True)
            lock = _lock(folder)
            with suppress(FileNotFoundError):
                lock.acquire()
            self.close = weakref.finalize(self, _remove, folder, lock)
            self.path = folder / "files"
            if lock.is_locked and self.path.exists():  # else another process swept it before it was locked
                return
            self.close()


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = PREFIX) -> Iterator[Path]:
    scratch = Scratch(parent, prefix)
    try:
        yield scratch.path
    finally:
        scratch.close()
