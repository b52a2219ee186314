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
        self._progress = Progress()
        self._offset = 0

    def user(self, user: str) -> UserState | None:
        return self._users.get(user)

    def listing(self, video: str) -> Listing | None:
        return self._listings.get(video)

    def deadlines(self) -> Iterator[tuple[int, str]]:
        return ((deadline, user) for user, state in self._users.items() for deadline in state.deadlines())

    def progress(self) -> Progress:
        return self._progress

    def commit(self, changes: Changes) -> None:
        if changes.began != self._offset:
            raise StaleOffset(changes.began, self._offset)
        self._users.update(changes.users)
        self._listings.update(changes.listings)
        self._progress, self._offset = changes.progress, changes.progress.offset
