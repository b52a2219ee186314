"""The catalog as numbers and keys, for features and rules. Each role builds its own from the listings."""

import numpy as np

from models.arrays import Array, Ints, kernel
from models.embeddings import field_bounds
from models.table import Table, View, find
from streams.keys import AMOUNTS, Space, attr_amounts, attr_keys, key_of, padded, tag_keys, video_key, word_keys
from streams.records import Listing

# A video's content keys: its channel, tags, title words and attributes.
_WIDTHS = (1, 12, 8, 24)
CONTENT_BOUNDS = field_bounds(_WIDTHS)
CHANNEL, TAGS, WORDS, ATTRS, CONTENT = (int(bound) for bound in CONTENT_BOUNDS)
PUBLISHED, EXPIRES, HIDDEN, HIDDEN_AT, LISTED, REVISION, AMOUNT_NAMES = range(CONTENT, CONTENT + 7)
DURATION, AMOUNT_VALUES = range(2)  # floats; the duration is 0 if unknown
UNDATED = -(2**62)

_FRESH = 200
_WORD_COUNTERS = 1 << 20
_ANNOUNCED = 2**60  # added to a row's stamp


@kernel
def _shows(slots: Ints, ints: Ints, key: int, today: int) -> bool:
    row = find(slots, key)
    return row >= 0 and not ints[row, HIDDEN] and ints[row, PUBLISHED] <= today < ints[row, EXPIRES]


@kernel
def _showable(catalog: View, keys: Ints, today: int) -> Array:
    slots, ints = catalog.slots, catalog.ints
    allowed = np.zeros(len(keys), np.bool_)
    for i in range(len(keys)):
        allowed[i] = _shows(slots, ints, keys[i], today)
    return allowed


@kernel
def _count_words(counts: Array, row: Ints, step: int) -> None:
    counts[0] += step * (row[REVISION] != 0)
    for key in row[TAGS:ATTRS]:
        counts[key & (len(counts) - 1)] += step * (key != 0)


@kernel
def rarity(counts: Array, word: int) -> float:
    """Near 1 for a word of one video, and 0 for a word of all. Counter 0 has the number of videos."""
    return float(max(1 - np.log(max(counts[word & (len(counts) - 1)], 1)) / np.log(counts[0] + 2), 0))


class Catalog:
    def __init__(self, capacity: int, announced_only: bool = False) -> None:
        self.announced_only = announced_only
        self.table = Table(capacity, ints=AMOUNT_NAMES + AMOUNTS, floats=AMOUNT_VALUES + AMOUNTS)
        self.word_counts = np.zeros(_WORD_COUNTERS, np.int32)  # videos by tag or title word, hashed
        self._puts = 0
        self._fresh = np.zeros(0, np.int64)
        self._unsorted: list[int] = []

    def __len__(self) -> int:
        return self.table.size

    def __contains__(self, key: int) -> bool:
        return find(self.table.view.slots, key) >= 0

    @property
    def keys(self) -> Ints:
        return self.table.keys[: self.table.size]

    def put(self, listing: Listing) -> int:
        """Returns the video's key, or 0 if a later revision is here already."""
        key = video_key(listing.video)
        known = find(self.table.view.slots, key)
        if known >= 0 and self.table.ints[known, REVISION] > listing.revision:
            return 0
        self._puts += 1
        # When the table is full, videos that were only ever mentioned go first.
        (row,) = self.table.admit(np.array([key]), self._puts + listing.announced * _ANNOUNCED)
        groups = (
            [key_of(Space.CHANNEL, listing.channel)] if listing.channel else [],
            tag_keys(listing.tags or []),
            word_keys(listing.title or ""),
            attr_keys(Space.VIDEO_ATTR, listing.attrs),
        )
        _count_words(self.word_counts, self.table.ints[row], -1)
        amounts = attr_amounts(Space.VIDEO_ATTR, listing.attrs)
        self.table.ints[row] = [
            *(key for keys, width in zip(groups, _WIDTHS, strict=True) for key in padded(keys, width)),
            UNDATED if listing.published is None else listing.published,
            -UNDATED if listing.expires is None else listing.expires,
            listing.hidden or (self.announced_only and not listing.announced),
            listing.hidden_at,
            listing.listed,
            listing.revision,
            *padded([name for name, _ in amounts], AMOUNTS),
        ]
        self.table.floats[row, : AMOUNT_VALUES + len(amounts)] = [listing.duration or 0, *(n for _, n in amounts)]
        _count_words(self.word_counts, self.table.ints[row], 1)
        self._unsorted.append(key)
        if len(self._unsorted) > 10 * _FRESH:
            self._sort_fresh()
        return key

    def hide_ahead(self, key: int, ts: int) -> bool:
        """Hide a video now, unless its listing reflects the takedown at `ts` already. Returns whether it doesn't."""
        row = find(self.table.view.slots, key)
        if ahead := bool(row >= 0 and self.table.ints[row, HIDDEN_AT] < ts):
            self.table.ints[row, HIDDEN] = 1
        return ahead

    def first_mentioned(self, key: int) -> int:
        """When an event first named a video that the catalog has not announced; 0 for an announced one."""
        row = find(self.table.view.slots, key)
        return 0 if self.table.stamps[row] >= _ANNOUNCED else int(self.table.ints[row, LISTED])

    def showable(self, keys: Ints, today: int) -> Array:
        """Which videos are known, not hidden, published and not expired."""
        return _showable(self.table.view, keys, today)

    def shows(self, key: int, today: int) -> bool:
        return _shows(self.table.view.slots, self.table.ints, key, today)

    def fresh(self) -> Ints:
        """The latest videos by upload time, or else by first mention; newest first."""
        if self._unsorted:
            self._sort_fresh()
        return self._fresh

    def _sort_fresh(self) -> None:
        rows = np.unique(self.table.find(np.array([*self._fresh, *self._unsorted])))
        rows = rows[(rows >= 0) & (self.table.ints[rows, HIDDEN] == 0)]
        published, listed = self.table.ints[rows, PUBLISHED], self.table.ints[rows, LISTED]
        dates = np.where(published == UNDATED, listed, published)
        self._fresh = self.table.keys[rows[np.lexsort((-rows, -dates))[:_FRESH]]]
        self._unsorted = []
