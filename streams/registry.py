"""Keeps the catalog's entries: applies `video` patches, and lists a video when it is first mentioned."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import UNSET
from msgspec.structs import replace

from streams.events import Event, Feedback, Impression, Video, Watch, patch_attrs
from streams.records import Listing, Record

_PATCHED = ("channel", "title", "tags", "duration", "published", "expires", "series", "season", "episode")
_ABOUT_ONE = Watch, Feedback, Video
_REMEMBERED = 200_000  # ids that need no look-up


def _videos(event: Event) -> list[str]:
    if isinstance(event, Impression):
        return event.videos if event.current is None else [*event.videos, event.current]
    return [event.video] if isinstance(event, _ABOUT_ONE) else []


class Listings(Protocol):
    def listing(self, video: str) -> Listing | None: ...


class Registry:
    def __init__(self, listings: Listings, outputs: list[Record]) -> None:
        self.changed: dict[str, Listing] = {}
        self._listings = listings
        self._outputs = outputs
        self._known: set[str] = set()

    def apply(self, event: Event, arrival: int) -> None:
        if not isinstance(event, Video) and self._known.issuperset(_videos(event)):
            return
        ts = arrival if event.ts is None else min(event.ts, arrival)
        if isinstance(event, Video):
            old = self._listing(event.video) or Listing(event.video, ts, revision=0)
            patch = {name: value for name in _PATCHED if (value := getattr(event, name)) is not UNSET}
            hidden = old.hidden if event.hidden is None else event.hidden
            attrs = patch_attrs(old.attrs, event.attrs)
            if event.hidden:
                patch["hidden_at"] = max(old.hidden_at, arrival, event.ts or 0)
            self._put(replace(old, revision=old.revision + 1, announced=True, attrs=attrs, hidden=hidden, **patch))
        else:
            self._mention(_videos(event), ts)

    def unknown(self, events: Iterable[Event]) -> set[str]:
        """The videos that these events would look up, so that a remote store can fetch them at once."""
        patched: set[str] = set()
        mentioned: set[str] = set()
        for event in events:
            (patched if isinstance(event, Video) else mentioned).update(_videos(event))
        return patched | (mentioned - self._known)

    def _mention(self, videos: list[str], ts: int) -> None:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        for video in videos:
            if video not in self._known:
                self._known.add(video)
                if self._listing(video) is None:
                    self._put(Listing(video, ts))

    def _listing(self, video: str) -> Listing | None:
        return self.changed.get(video) or self._listings.listing(video)

    def _put(self, listing: Listing) -> None:
        self.changed[listing.video] = listing
        self._outputs.append(listing)
