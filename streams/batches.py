"""Items in batches: itertools.batched, which Python 3.11 lacks, and records by their kind."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import TypeVar, cast

from streams.records import Listing, Record

LISTED_AT_ONCE = 1000
_Item = TypeVar("_Item")


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def with_listings_batched(records: Iterable[Record]) -> Iterator[Record | list[Listing]]:
    """In their order. A catalog takes many listings far more quickly than one at a time."""
    for kind, run in groupby(records, type):
        for some in batched(run, LISTED_AT_ONCE):
            yield from [cast(list[Listing], some)] if kind is Listing else some
