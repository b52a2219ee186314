"""What the HTTP API needs from a driver."""

from typing import NamedTuple, Protocol

from serving.recommender import Recommender
from streams.events import Event
from streams.users import UserState


class Unavailable(Exception):
    """A store can't be reached or written just now."""


class Status(NamedTuple):
    fates: dict[str, int]
    open_joins: int
    watermark: int
    lags: dict[str, int]
    model_written: int
    index_written: int


class Backend(Protocol):
    recommender: Recommender

    async def submit(self, events: list[Event], arrival: int, rejected: int = 0) -> None:
        """Returns once the events are durable."""

    def user(self, user: str) -> UserState | None: ...

    def now(self) -> int:
        """The stream's time."""

    def status(self) -> Status: ...
