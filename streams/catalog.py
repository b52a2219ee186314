"""The catalog as numbers and keys, for features and rules. Each role builds its own from the listings."""

import struct
from collections.abc import Sequence

import numpy as np

from models.arrays import Array, Ints, kernel, step_kernel
from models.embeddings import field_bounds
from models.prefetch import prefetch
from models.table import Table, View, find, find_all
from streams.keys import AMOUNTS, Space, attr_amounts, attr_keys, key_of, padded, tag_keys, video_key, word_keys
from streams.records import Listing

# A video's content keys: its channel, tags, title words and attributes.
_WIDTHS = (1, 12, 8, 24)
CONTENT_BOUNDS = field_bounds(_WIDTHS)
CHANNEL, TAGS, WORDS, ATTRS, CONTENT = (int(bound) for bound in CONTENT_BOUNDS)
PUBLISHED, EXPIRES, HIDDEN, HIDDEN_AT, LISTED, REVISION, AMOUNT_NAMES = range(CONTENT, CONTENT + 7)
DURATION, AMOUNT_VALUES = range(2)  # floats; the duration is 0 if unknown
UNDATED = -(2**62)


_ROW = struct.Struct(f"{AMOUNT_NAMES + AMOUNTS}q")
_FRESH = 200
_WORD_COUNTERS = 1 << 20
_ANNOUNCED = 2**60  # added to a row's stamp


@kernel
def fetch_listed(catalog: View, keys: Ints) -> Ints:
    """As `fetch`, but for the start of each part of a row. Most of the rest is padding."""
    ints, floats, rows = catalog.ints, catalog.floats, find_all(catalog.slots, keys)
    for row in rows:
        if row >= 0:
            for column in (CHANNEL, TAGS + 2, WORDS, ATTRS, PUBLISHED, HIDDEN):
                prefetch(ints, row, column)
            prefetch(floats, row, DURATION)
    return rows


@step_kernel
def _shows(ints: Ints, row: int, today: int) -> bool:
    return row >= 0 and not ints[row, HIDDEN] and ints[row, PUBLISHED] <= today < ints[row, EXPIRES]


@kernel
def _showable(catalog: View, keys: Ints, today: int) -> Array:
    rows, ints = fetch_listed(catalog, keys), catalog.ints
    allowed = np.zeros(len(keys), np.bool_)
    for i in range(len(keys)):
        allowed[i] = _shows(ints, rows[i], today)
    return allowed


@step_kernel
def _count_words(counts: Array, ints: Ints, rows: Ints, step: int) -> None:
    for row in rows:
        counts[0] += step * (ints[row, REVISION] != 0)
        for column in range(TAGS, ATTRS):
            counts[ints[row, column] & (len(counts) - 1)] += step * (ints[row, column] != 0)


@step_kernel
def rarity(counts: Array, word: int) -> float:
    """Near 1 for a word of one video, and 0 for a word of all. Counter 0 has the number of videos."""
    return float(
        max(1 - np.log(np.float32(max(counts[word & (len(counts) - 1)], 1))) / np.log(np.float32(counts[0] + 2)), 0)
    )


class Catalog:
    def __init__(self, capacity: int, announced_only: bool = False) -> None:
        self.announced_only = announced_only
        self.table = Table(capacity, ints=AMOUNT_NAMES + AMOUNTS, floats=AMOUNT_VALUES + AMOUNTS)
        self.word_counts = np.zeros(_WORD_COUNTERS, np.int32)  # videos by tag or title word, hashed
        self._puts = 1
        self._fresh = np.zeros(0, np.int64)
        self._unsorted: list[int] = []

    def __len__(self) -> int:
        return self.table.size

    def __contains__(self, key: int) -> bool:
        return find(self.table.view.slots, key) >= 0

    @property
    def keys(self) -> Ints:
        return self.table.keys[: self.table.size]

    def put(self, listings: Sequence[Listing]) -> dict[int, Listing]:
        """Returns those that it took, by key: not those of which a later revision is here already."""
        taken: dict[int, Listing] = {}
        for listing in listings:
            key = video_key(listing.video)
            if taken.get(key, listing).revision <= listing.revision:
                taken[key] = listing
        rows = self.table.find(np.fromiter(taken, np.int64))
        held = np.where(rows >= 0, self.table.ints[rows, REVISION], 0).tolist()
        taken = {key: own for (key, own), revision in zip(taken.items(), held, strict=True) if revision <= own.revision}
        if not taken:
            return taken
        ints, floats = zip(*map(self._row, taken.values()), strict=True)
        rows = self.table.admit(np.fromiter(taken, np.int64), 0)
        # When the table is full, videos that were only ever mentioned go first.
        self.table.stamps[rows] = [at + own.announced * _ANNOUNCED for at, own in enumerate(taken.values(), self._puts)]
        self._puts += len(taken)
        _count_words(self.word_counts, self.table.ints, rows, -1)
        self.table.ints[rows] = np.frombuffer(b"".join(ints), np.int64).reshape(len(rows), -1)
        self.table.floats[rows] = floats
        _count_words(self.word_counts, self.table.ints, rows, 1)
        self._unsorted += taken
        if len(self._unsorted) > 10 * _FRESH:
            self._sort_fresh()
        return taken

    def _row(self, listing: Listing) -> tuple[bytes, list[float]]:
        amounts = attr_amounts(Space.VIDEO_ATTR, listing.attrs) if listing.attrs else []
        ints = _ROW.pack(
            key_of(Space.CHANNEL, listing.channel) if listing.channel else 0,
            *padded(tag_keys(listing.tags) if listing.tags else [], WORDS - TAGS),
            *padded(word_keys(listing.title) if listing.title else [], ATTRS - WORDS),
            *padded(attr_keys(Space.VIDEO_ATTR, listing.attrs) if listing.attrs else [], CONTENT - ATTRS),
            UNDATED if listing.published is None else listing.published,
            -UNDATED if listing.expires is None else listing.expires,
            listing.hidden or (self.announced_only and not listing.announced),
            listing.hidden_at,
            listing.listed,
            listing.revision,
            *padded([name for name, _ in amounts], AMOUNTS),
        )
        return ints, [listing.duration or 0, *[value for _, value in amounts], *[0] * (AMOUNTS - len(amounts))]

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
        return _shows(self.table.ints, find(self.table.view.slots, key), today)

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
