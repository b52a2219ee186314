"""What is held about one user, and the snapshot of it that features see."""

import numpy as np
from msgspec import Struct, field

from streams.activity import AMOUNT_ROWS, TILES, UNKNOWN, VIEWINGS, Amount, pack_keys
from streams.events import Attrs, Feedback, Search, User, Watch, patch_attrs
from streams.keys import Space, attr_amounts, attr_keys, key_of, video_key, word_keys
from streams.records import Viewer, Watched

RECENT_VIEWINGS = 100  # in a snapshot
RECENT_TILES = 120
PROFILE_KEYS = 32
CONTEXT_KEYS = 14
SEARCH_KEYS = 128
_SEARCHES = 50
_WORDS_PER_SEARCH = 8
_IDS_PER_GENERATION = 4096


def _amounts(space: Space, attrs: Attrs) -> bytes:
    return b"".join([AMOUNT_ROWS.pack(Amount(*amount)) for amount in attr_amounts(space, attrs)])


class Window(Struct, array_like=True):
    """An impression whose labels have not closed."""

    deadline: int
    impression: int


class Waiting(Struct, array_like=True):
    """An outcome that names an impression which has not arrived."""

    deadline: int
    impression: int
    event: Watch | Feedback
    watched: Watched | None  # held back, or the video's statistics would give the label away


class SeenIds(Struct, array_like=True):
    """Two generations of event ids, each with its latest time. The older one goes when the newer one is full."""

    newer: bytes = b""
    older: bytes = b""
    newer_ts: int = 0
    older_ts: int = 0
    forgotten_ts: int = 0

    def __contains__(self, key: int) -> bool:
        packed = pack_keys(key)
        return packed in self.newer or packed in self.older

    def add(self, key: int, ts: int) -> None:
        if len(self.newer) >= 8 * _IDS_PER_GENERATION:
            self.forgotten_ts = max(self.forgotten_ts, self.older_ts)
            self.older, self.older_ts, self.newer, self.newer_ts = self.newer, self.newer_ts, b"", 0
        self.newer += pack_keys(key)
        self.newer_ts = max(self.newer_ts, ts)


class UserState(Struct, array_like=True):
    viewings: bytes = b""
    history: list[str] = field(default_factory=list)  # the viewings' video ids
    tiles: bytes = b""
    queries: list[str] = field(default_factory=list)
    searches: bytes = b""
    attrs: Attrs = field(default_factory=dict)
    profile: bytes = b""
    amounts: bytes = b""
    device: int = 0  # of the last impression
    context: bytes = b""  # of the last impression, which a watch has in place of its own
    impressions: int = 0
    watches: int = 0
    latest: int = 0  # the time of the latest impression or outcome
    seen: SeenIds = field(default_factory=SeenIds)
    windows: list[Window] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)

    def deadlines(self) -> set[int]:
        return {window.deadline for window in self.windows} | {early.deadline for early in self.waiting}

    def patch(self, event: User) -> None:
        self.attrs = patch_attrs(self.attrs, event.attrs)
        self.profile = pack_keys(*attr_keys(Space.USER_ATTR, self.attrs)[:PROFILE_KEYS])
        self.amounts = _amounts(Space.USER_ATTR, self.attrs)

    def search(self, event: Search) -> None:
        self.queries = [*self.queries, event.query][-_SEARCHES:]
        words = [key for query in self.queries for key in word_keys(query)[:_WORDS_PER_SEARCH]]
        self.searches = pack_keys(*words[-SEARCH_KEYS:])

    def viewer(self, user: str, now: int, context: Attrs | None = None, current: str | None = None) -> Viewer:
        context = context or {}
        device, surface = (context.get(name) for name in ("device", "surface"))
        return Viewer(
            user=key_of(Space.USER, user),
            now=now,
            viewings=VIEWINGS.last(self.viewings, RECENT_VIEWINGS),
            tiles=TILES.last(self.tiles, RECENT_TILES),
            searches=self.searches,
            profile=self.profile,
            context=pack_keys(*attr_keys(Space.CONTEXT, context)[:CONTEXT_KEYS]) if context else b"",
            amounts=_amounts(Space.CONTEXT, context) + self.amounts if context else self.amounts,
            impressions=self.impressions,
            watches=self.watches,
            device=self.device if device is None else key_of(Space.CONTEXT, f"device:{device}"),
            surface=key_of(Space.CONTEXT, "" if surface is None else f"surface:{surface}"),
            current=0 if current is None else video_key(current),
        )

    def as_of(self, ts: int, impression: int = 0) -> "UserState":
        """Without what happened after `ts`, or came of `impression`: events that overtook the one at hand."""
        if self.latest <= ts and not self.waiting:
            return self
        viewings, tiles = VIEWINGS.array(self.viewings), TILES.array(self.tiles)
        ahead = (viewings["ts"] > ts) | ((viewings["impression"] == impression) & (impression != 0))
        known = tiles[tiles["ts"] <= ts][-RECENT_TILES:]
        for name, blank in (("flags", 0), ("seconds", UNKNOWN), ("rating", UNKNOWN), ("acted", 0)):
            known[name][known["acted"] > ts] = blank
        return UserState(
            viewings=viewings[~ahead].tobytes(),
            tiles=known.tobytes(),
            searches=self.searches,
            profile=self.profile,
            amounts=self.amounts,
            device=self.device,
            impressions=self.impressions - int(np.sum(tiles["ts"] > ts)),
            watches=self.watches - int(ahead.sum()),
        )
