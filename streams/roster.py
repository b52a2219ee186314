"""A worker's users between two commits: who has changed, who has expired, and who has been forgotten."""

from collections.abc import Iterable
from typing import Protocol

from streams.durations import DAY
from streams.keys import user_key
from streams.users import UserState


class Users(Protocol):
    def user(self, user: str) -> UserState | None: ...

    def tombstone(self, key: int) -> int:
        """The time up to which the user with this key is forgotten, or 0."""

    def deadlines(self) -> Iterable[tuple[int, str]]:
        """Every deadline of every user."""

    def sweep(self, cursor: int) -> tuple[int, list[tuple[str, int]]]:
        """The next cursor, and some users with the time when each was last active. A pass starts and ends at 0."""


class Roster:
    """A user counts as gone from the moment of expiry, so it makes no difference when the sweep gets to them."""

    def __init__(self, users: Users, lifetime: int) -> None:
        self.changed: dict[str, UserState | None] = {}  # None: to be deleted
        self.tombstones: dict[int, int] = {}
        self._users, self._lifetime = users, lifetime
        self._cursor = self._next_pass = 0

    def held(self, user: str) -> UserState | None:
        return self.changed[user] if user in self.changed else self._users.user(user)

    def state(self, user: str, now: int) -> UserState:
        """Held or new. It is stored only if it is put in `changed`."""
        state = self.held(user)
        if state is not None and not state.expired(now - self._lifetime):
            return state
        key = user_key(user)
        return UserState(forgotten=self.tombstones.get(key) or self._users.tombstone(key))

    def erase(self, user: str, until: int) -> None:
        self.changed[user] = None
        self.tombstones[user_key(user)] = until

    def sweep(self, now: int) -> int:
        """Look at a few users, if a pass is due. Returns how many had expired."""
        if not self._cursor:
            if now < self._next_pass:
                return 0
            self._next_pass = now + min(self._lifetime // 10, DAY)
        self._cursor, users = self._users.sweep(self._cursor)
        before = now - self._lifetime
        idle = {user: self.held(user) for user, active in users if active < before}
        expired = [user for user, state in idle.items() if state and state.expired(before)]
        self.changed.update(dict.fromkeys(expired))
        return len(expired)

    def clear(self) -> None:
        self.changed.clear()
        self.tombstones.clear()
