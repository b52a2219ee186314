"""The layout of the embedded service's data folder."""

from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from streams.sqlite_store import SqliteStore


class DataFolder(NamedTuple):
    path: Path

    def store(self, mentions: int = 2**62) -> SqliteStore:
        return SqliteStore(self.path / "state.db", mentions)

    def lock(self, role: str) -> FileLock:
        """The system lets go of it when its process ends, however that happens."""
        return FileLock(self.path / f"{role}.lock")


def is_taken(path: Path) -> bool:
    """Whether it is anything but a new or empty folder."""
    return path.exists() and (not path.is_dir() or any(path.iterdir()))
