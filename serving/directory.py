"""What only serving needs of the catalog: ids and titles, what filters ask about, and each series' episodes."""

import math
from bisect import bisect_left, insort
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from serving.facets import Facets
from streams.catalog import Catalog
from streams.keys import Space, key_of
from streams.records import Listing


class Episode(NamedTuple):
    """They sort in the order of watching. Those without a number come last in their season, by date."""

    series: int
    season: int
    number: float
    date: int
    video: int


class Entry(Struct, gc=False):  # or each full collection would walk the catalog, in the middle of a request
    video: str
    title: str | None = None
    episode: Episode | None = None


class Directory:
    def __init__(self, catalog: Catalog) -> None:
        self.facets = Facets()
        self.series: dict[int, list[Episode]] = {}
        self._catalog = catalog
        self._entries: dict[int, Entry] = {}

    def __getitem__(self, key: int) -> Entry:
        return self._entries[key]

    def get(self, key: int) -> Entry | None:
        return self._entries.get(key)

    def put(self, listings: Mapping[int, Listing]) -> None:
        """Those that the catalog has just taken."""
        for key, listing in listings.items():
            self._remove(key)
            episode = None
            if listing.series:
                season, number = listing.season, listing.episode
                order = 1 if season is None else season, math.inf if number is None else number
                date = listing.published or listing.listed
                episode = Episode(key_of(Space.SERIES, listing.series), *order, date, key)
                insort(self.series.setdefault(episode.series, []), episode)
            self._entries[key] = Entry(listing.video, listing.title, episode)
        self.facets.put(listings)
        if len(self._entries) > len(self._catalog):  # it was full, and has evicted some
            evicted = self.facets.keys[self._catalog.table.find(self.facets.keys) < 0]
            self.facets.remove(evicted)
            for key in evicted.tolist():
                self._remove(key)

    def _remove(self, key: int) -> None:
        if (entry := self._entries.pop(key, None)) and entry.episode:
            episodes = self.series[entry.episode.series]
            del episodes[bisect_left(episodes, entry.episode)]
            if not episodes:
                del self.series[entry.episode.series]
