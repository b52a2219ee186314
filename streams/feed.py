"""The workers' records as the learner and the retrainer read them: in time order, each once, from a saved place."""

import time
from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct

from streams.records import Listing, Record
from streams.sqlite_store import SqliteStore

POLL = 0.05  # seconds


class Cursor(Struct, array_like=True, frozen=True):
    """A place in one Kafka partition of records."""

    message: int = 0  # the offset to read from
    parcel: tuple[int, int] = (-1, 0)  # the last one begun
    taken: int = 0  # of its records
    count: int = 0  # of all the partition's records


class Place(Struct, frozen=True):
    offset: int = 0  # records before it
    cursors: tuple[Cursor, ...] = ()


class Feed(Protocol):
    written: int  # when the first of the records last read was written

    def open(self, place: Place) -> Iterable[Listing]:
        """Go to `place`. Returns the catalog if the feed no longer begins with it: checkpoints don't hold it."""

    @property
    def place(self) -> Place: ...

    def read(self) -> list[Record]:
        """Waits briefly if there are none."""

    def note(self, needed: int | None = None) -> None:
        """Make known how far this reader is and, if it has changed, the earliest record that it may need again."""

    def learned(self) -> int:
        """How far the learner has made known that it is."""

    def held(self) -> bool:
        """Whether this process is still the one that plays its role."""


class SqliteFeed:
    def __init__(self, store: SqliteStore, name: str) -> None:
        self._store, self._name = store, name
        self._offset = self.written = 0

    def open(self, place: Place) -> Iterable[Listing]:
        self._offset = self._store.read(max(place.offset, self._store.saved(self._name)))[0]
        return self._store.listings() if self._offset or self._store.progress().start else ()

    @property
    def place(self) -> Place:
        return Place(self._offset)

    def read(self) -> list[Record]:
        _, records = self._store.read(self._offset)
        if records:
            self.written = self._store.written(self._offset)
            self._offset += len(records)
        else:
            time.sleep(POLL)
        return records

    def note(self, needed: int | None = None) -> None:
        self._store.note_read(self._name, self._offset)
        if needed is not None:
            self._store.note_saved(self._name, needed)

    def learned(self) -> int:
        return self._store.read_by("learner")

    def held(self) -> bool:
        return True  # by a file lock, which lasts as long as the process
