"""The store of a replay."""

from collections.abc import Iterator

from streams.partition import Changes, StaleOffset
from streams.records import Listing
from streams.users import UserState
from streams.worker import Progress


class MemoryStore:
    """Hands out its own objects, not copies: a replay that fails is not resumed."""

    def __init__(self) -> None:
        self._users: dict[str, UserState] = {}
        self._listings: dict[str, Listing] = {}
        self._tombstones: dict[int, int] = {}
        self._progress = Progress()
        self._offset = 0

    def user(self, user: str) -> UserState | None:
        return self._users.get(user)

    def tombstone(self, key: int) -> int:
        return self._tombstones.get(key, 0)

    def sweep(self, cursor: int) -> tuple[int, list[tuple[str, int]]]:
        return 0, [(user, state.active) for user, state in self._users.items()]

    def listing(self, video: str) -> Listing | None:
        return self._listings.get(video)

    def deadlines(self) -> Iterator[tuple[int, str]]:
        return ((deadline, user) for user, state in self._users.items() for deadline in state.deadlines())

    def progress(self) -> Progress:
        return self._progress

    def commit(self, changes: Changes) -> None:
        if changes.began != self._offset:
            raise StaleOffset(changes.began, self._offset)
        for user, state in changes.users.items():
            if state is None:
                self._users.pop(user, None)
            else:
                self._users[user] = state
        self._tombstones.update(changes.tombstones)
        self._listings.update(changes.listings)
        self._progress, self._offset = changes.progress, changes.progress.offset
