"""What one request may be given: its filters, the user's history and the series rule, in one place."""

from collections.abc import Sequence

import numpy as np

from models.arrays import Ints
from serving.directory import Directory
from serving.facets import compiled
from serving.policies import Policy
from serving.rules import watched, without
from serving.series import Episodes
from streams.activity import unpack_keys
from streams.keys import video_key
from streams.knowledge import Knowledge
from streams.users import UserState

_SCANNED = 5000  # videos that pass the filters, before a scan of the catalog stops if it has enough


class Sieve:
    def __init__(
        self,
        knowledge: Knowledge,
        directory: Directory,
        policy: Policy,
        state: UserState,
        served: Sequence[int],
        current: int,
        now: int,
        today: int,
    ) -> None:
        self._catalog, self._facets, self._today = knowledge.catalog, directory.facets, today
        self._test = compiled(policy.filters, today) if policy.filters else None
        named = [video_key(video) for own in policy.filters for video in own.exclude]
        self._named = np.array(named, np.int64)
        self._excluded = np.concatenate([np.array([*named, *served, current], np.int64), unpack_keys(state.disliked)])
        barred = watched(knowledge, state.viewings, policy.rules, now)
        self._unwanted = np.concatenate([self._excluded, barred])
        self.episodes: Episodes | None = None
        self._lead = 0
        if policy.rules.series and directory.series:
            self.episodes = Episodes(knowledge, directory, policy.rules, state.viewings, barred, today)
            self._lead = self.episodes.lead(current)

    def __call__(self, keys: Ints) -> Ints:
        """The distinct videos that may be listed for these, in their order."""
        keys = keys[self._catalog.showable(keys, self._today)]
        return self._filtered(without(self.standing_for(keys), self._unwanted))

    def standing_for(self, keys: Ints) -> Ints:
        return self.episodes.standing_for(keys) if self.episodes else keys

    def lead(self) -> Ints:
        """The episode that comes next, if there is one and it may be listed."""
        return self.chosen(without(np.array([self._lead]), self._excluded))

    def chosen(self, keys: Ints) -> Ints:
        """Of the caller's own videos. Watched, disliked and unknown ones stay, and so does every episode."""
        unknown = (self._catalog.table.find(keys) < 0) & (not self._catalog.announced_only)
        return self._filtered(without(keys[self._catalog.showable(keys, self._today) | unknown], self._named))

    def scan(self, most: int | None = None) -> Ints:
        """Videos of the whole catalog that pass the filters, not yet sieved."""
        return self._facets.scan(self._test or compiled([], 0), most or len(self._catalog))

    def from_catalog(self, count: int) -> Ints:
        """Videos that may be listed: at least `count`, if there are so many."""
        keys = self(found := self.scan(_SCANNED))
        return self(self.scan()) if len(found) == _SCANNED and len(keys) < count else keys

    def _filtered(self, keys: Ints) -> Ints:
        return keys if self._test is None else self._facets.passing(self._test, keys)
