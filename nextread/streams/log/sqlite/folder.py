"""The folder of `--data`: its files, its one worker, and the room that is set aside on its disk."""

import fcntl
import os
import shutil
from pathlib import Path

from nextread.disk import sync_folder
from nextread.errors import UserError

_PRIVATE = 0o600


class Folder:
    """Its files are for their owner alone. SQLite gives its side files the mode of the database."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "log.sqlite"
        self._reserve = path / "reserve"
        self._lock: int | None = None

    def make(self) -> None:
        if self.database.exists():  # closing a descriptor of it would drop this process's locks on it
            return
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.database.touch(_PRIVATE)
        sync_folder(self.path)
        sync_folder(self.path.absolute().parent)

    def lock(self) -> None:
        """The system lets go of the lock when the process ends, however it does."""
        self._lock = os.open(self.path / "worker.lock", os.O_RDWR | os.O_CREAT, _PRIVATE)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"A worker is running on {self.path} already, and a folder has only one. Stop it, or name another "
                "folder. Several workers need Kafka."
            ) from None

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def reserved_bytes(self) -> int:
        return self._reserve.stat().st_size if self._reserve.exists() else 0

    def reserve(self, size: int) -> None:
        """Hold this much of the disk, so that no other program can take it."""
        with open(os.open(self._reserve, os.O_RDWR | os.O_CREAT, _PRIVATE), "r+b") as file:
            missing = size - file.seek(0, os.SEEK_END)
            if missing <= 0:
                file.truncate(size)
            for start in range(0, missing, 1 << 20):
                file.write(os.urandom(min(1 << 20, missing - start)))  # zeros take no room where the disk compresses
