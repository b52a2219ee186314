"""The one episode at which each series is offered to a user."""

from bisect import bisect_left

import numpy as np

from models.arrays import Ints
from serving.directory import Directory
from serving.facets import SERIES
from serving.rules import finished
from streams.activity import DISLIKED, VIEWINGS
from streams.knowledge import Knowledge
from streams.policy import Rules

_CONTINUED = 20  # of the user's latest series, which are always candidates


class Episodes:
    """For one request. `barred` are the videos that the user has watched and may not see again."""

    def __init__(
        self, knowledge: Knowledge, directory: Directory, rules: Rules, viewings: bytes, barred: Ints, today: int
    ) -> None:
        self._catalog, self._directory, self._today = knowledge.catalog, directory, today
        self._barred, self._again = set(barred.tolist()), rules.rewatch_after is not None
        self._viewings = VIEWINGS.array(viewings)
        self._finished = finished(self._viewings, rules.watched_share, knowledge.catalog.table.view)
        series = directory.facets.column(SERIES, self._viewings["video"].copy())
        self._latest = {key: at for at, key in enumerate(series.tolist()) if key}  # viewing, by series
        self._reached: dict[int, int] = {}

    def lead(self, current: int) -> int:
        """The episode to go on with after the current video, or else after the latest viewing; 0 if there is none."""
        video = current or (int(self._viewings["video"][-1]) if len(self._viewings) else 0)
        entry = self._directory.get(video)
        if not (entry and entry.episode):
            return 0
        series = entry.episode.series
        if current:  # the next one, whether or not it was watched before
            self._reached[series] = self._first(series, self._place(video) + 1, set())
        return self._at(series)

    def continued(self) -> Ints:
        latest = sorted(self._latest, key=self._latest.__getitem__)[-_CONTINUED:]
        return np.array([self._at(series) for series in latest], np.int64)

    def last_watched(self, video: int) -> int:
        """The user's latest episode of this video's series, or 0."""
        entry = self._directory.get(video)
        at = self._latest.get(entry.episode.series) if entry and entry.episode else None
        return 0 if at is None else int(self._viewings["video"][at])

    def standing_for(self, keys: Ints) -> Ints:
        """Each episode replaced by the one reached in its series, or by 0 if nothing is left of that."""
        series, keys = self._directory.facets.column(SERIES, keys), keys.copy()
        places = np.flatnonzero(series)
        keys[places] = [self._at(key) for key in series[places].tolist()]
        return keys

    def _at(self, series: int) -> int:
        if series not in self._reached:
            self._reached[series] = self._find(series)
        return self._reached[series]

    def _find(self, series: int) -> int:
        at = self._latest.get(series)
        if at is None:
            return self._first(series, 0, self._barred)
        if self._viewings["flags"][at] & DISLIKED:
            return 0
        start = self._place(int(self._viewings["video"][at])) + int(self._finished[at])
        return self._first(series, start, self._barred) or (self._again and self._first(series, 0, self._barred))

    def _place(self, video: int) -> int:
        episode = self._directory[video].episode
        assert episode is not None
        return bisect_left(self._directory.series[episode.series], episode)

    def _first(self, series: int, start: int, barred: set[int]) -> int:
        episodes = self._directory.series[series]
        videos = (episodes[at].video for at in range(start, len(episodes)))
        return next((v for v in videos if v not in barred and self._catalog.shows(v, self._today)), 0)
