"""The messages of the internal topics."""

from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, msgpack

from streams.errors import StoredDataError
from streams.events import UserEvent
from streams.keys import Space, key_of
from streams.records import Listing, Record

FORMAT = 2
_Body = TypeVar("_Body")


class Routed(NamedTuple):
    source: str
    offset: int  # in the source
    latest: int  # the time of the latest impression or watch of any user before it
    event: UserEvent


class Round(Struct, array_like=True):
    """One partition's part of what the router released at once. Every partition gets one, so all keep time."""

    events: list[Routed]
    listings: list[Listing]  # only for partition 0, which passes them on in their place in time
    arrival: int
    latest: int  # at its end
    elapsed: int | None  # makes it a tick


class Parcel(Struct, array_like=True):
    """Some of the records that one round gave. A worker that repeats the round makes the same parcels."""

    number: tuple[int, int]  # the round's offset, and which of its parcels this is
    before: int  # records that the partition gave before
    times: list[int]  # the watermark at each record
    records: list[Record]
    frontier: int  # no later record has an earlier time


def partition_of(user: str, partitions: int) -> int:
    return key_of(Space.USER, user) % partitions


def encode(body: Any) -> bytes:
    return bytes([FORMAT]) + msgpack.encode(body)


def decode(message: bytes, kind: type[_Body]) -> _Body:
    if message[0] != FORMAT:
        raise StoredDataError(f"a topic holds format {message[0]}, and this version of watchnext reads format {FORMAT}")
    return msgpack.decode(memoryview(message)[1:], type=kind)
