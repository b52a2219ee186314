"""The catalog's text, which only replies need: ids, titles, and the videos under each tag."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from models.arrays import Ints
from streams.catalog import Catalog
from streams.keys import tag_keys, video_key
from streams.records import Listing


class Entry(NamedTuple):
    video: str
    title: str | None
    tags: tuple[int, ...]


class Directory:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._entries: dict[int, Entry] = {}
        self._tagged: defaultdict[int, set[int]] = defaultdict(set)

    def __getitem__(self, key: int) -> Entry:
        return self._entries[key]

    def get(self, key: int) -> Entry | None:
        return self._entries.get(key)

    def put(self, listing: Listing) -> None:
        """Call it after the catalog has taken the listing."""
        key = video_key(listing.video)
        self._remove(key)
        entry = self._entries[key] = Entry(listing.video, listing.title, tuple(tag_keys(listing.tags or [])))
        for tag in entry.tags:
            self._tagged[tag].add(key)
        if len(self._entries) > len(self._catalog):  # it was full, and has evicted some
            for evicted in self._entries.keys() - set(self._catalog.keys.tolist()):
                self._remove(evicted)

    def tagged(self, tags: Iterable[str]) -> Ints:
        """The videos with any of these tags, in any case."""
        return np.array([key for tag in tag_keys(tags) for key in self._tagged.get(tag, ())], np.int64)

    def _remove(self, key: int) -> None:
        for tag in self._entries.pop(key).tags if key in self._entries else ():
            self._tagged[tag].discard(key)
            if not self._tagged[tag]:
                del self._tagged[tag]
