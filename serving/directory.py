"""What only serving needs of the catalog: ids and titles, what filters ask about, and each series' episodes."""

import math
from bisect import bisect_left, insort
from typing import NamedTuple

import numpy as np

from serving.facets import Facets
from streams.catalog import Catalog
from streams.keys import Space, key_of, video_key
from streams.records import Listing


class Episode(NamedTuple):
    """They sort in the order of watching. Those without a number come last in their season, by date."""

    series: int
    season: int
    number: float
    date: int
    video: int


class Entry(NamedTuple):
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

    def put(self, listing: Listing) -> None:
        """Call it after the catalog has taken the listing."""
        key, episode = video_key(listing.video), None
        self._remove(key)
        if listing.series:
            season, number = listing.season, listing.episode
            order = 1 if season is None else season, math.inf if number is None else number
            episode = Episode(key_of(Space.SERIES, listing.series), *order, listing.published or listing.listed, key)
            insort(self.series.setdefault(episode.series, []), episode)
        self._entries[key] = Entry(listing.video, listing.title, episode)
        self.facets.put(key, listing)
        if len(self._entries) > len(self._catalog):  # it was full, and has evicted some
            evicted = list(self._entries.keys() - set(self._catalog.keys.tolist()))
            self.facets.remove(np.array(evicted))
            for key in evicted:
                self._remove(key)

    def _remove(self, key: int) -> None:
        if (entry := self._entries.pop(key, None)) and entry.episode:
            episodes = self.series[entry.episode.series]
            del episodes[bisect_left(episodes, entry.episode)]
            if not episodes:
                del self.series[entry.episode.series]
