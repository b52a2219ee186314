"""The messages of the internal topics."""

from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from streams.errors import StoredDataError
from streams.events import UserEvent
from streams.identity import Notice
from streams.keys import user_key
from streams.records import Listing, Record

FORMAT = 3


class Routed(NamedTuple):
    source: str
    offset: int  # in the source
    latest: int  # the time of the latest impression or watch of any user before it
    event: UserEvent | Notice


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


class Takedown(Struct, array_like=True, tag=True):
    """Goes from one API to the others through the catalog topic, ahead of the event that hides the video for good."""

    video: str
    ts: int


def partition_of(user: str, partitions: int) -> int:
    return user_key(user) % partitions


def encode(body: Any) -> bytes:
    return bytes([FORMAT]) + msgpack.encode(body)


def decode(message: bytes, kind: Any) -> Any:
    if message[0] != FORMAT:
        raise StoredDataError(f"a topic holds format {message[0]}, and this version of watchnext reads format {FORMAT}")
    return msgpack.decode(memoryview(message)[1:], type=kind)
