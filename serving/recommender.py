"""Makes lists: gathers candidates, applies the rules, shortlists with the blend and orders with the ranker."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.index import top
from serving.directory import Directory
from serving.rules import allowed
from serving.sources import by_source
from streams.events import Attrs
from streams.keys import video_key
from streams.knowledge import Knowledge, as_score
from streams.records import Listing, Viewer
from streams.users import UserState

_SHORTLIST = 200  # candidates that the ranker sees
_FILL = 400  # candidates taken from the catalog when the sources give too few


@dataclass(frozen=True, slots=True)
class Ask:
    user: str
    now: int  # in the stream's time, which features use
    today: int  # the real time, for publication and expiry; a backfill leaves the stream's time far behind it
    context: Attrs = field(default_factory=dict)
    current: str | None = None


class Ranking(NamedTuple):
    """Best first."""

    keys: Ints
    scores: Floats
    predictions: Floats | None = None  # [videos, objectives], once the ranker has learned something
    sources: dict[str, Ints] | None = None


def _keys(videos: Iterable[str]) -> Ints:
    return np.array([video_key(video) for video in videos], np.int64)


def _best(keys: Ints, scores: Floats, predictions: Floats | None, count: int) -> Ranking:
    order = np.argsort(-scores, kind="stable")[:count]
    return Ranking(keys[order], scores[order], None if predictions is None else predictions[order])


class Recommender:
    def __init__(self, knowledge: Knowledge) -> None:
        self.finished: Callable[[str], None] = lambda stage: None  # told of each stage of a request, to time it
        self.knowledge = knowledge
        self.directory = Directory(knowledge.catalog)

    def put(self, listing: Listing) -> None:
        if self.knowledge.put(listing):
            self.directory.put(listing)

    def recommend(
        self, state: UserState, ask: Ask, count: int, exclude: Sequence[int] = (), tags: Sequence[str] = ()
    ) -> Ranking:
        knowledge, viewer = self.knowledge, state.viewer(ask.user, ask.now, ask.context, ask.current)
        taste = knowledge.taste(viewer)
        sources = by_source(knowledge, viewer, taste, ask.today)
        excluded = np.array([*exclude, viewer.current], np.int64)
        pool = self.directory.tagged(tags) if tags else knowledge.catalog.keys
        keys = np.concatenate(list(sources.values()))
        keys = allowed(knowledge, keys[np.isin(keys, pool)] if tags else keys, state.viewings, excluded, ask.today)
        if len(keys) < count or tags:
            rest = allowed(knowledge, pool, state.viewings, np.concatenate([excluded, keys]), ask.today)
            sources["catalog"] = rest[top(knowledge.retrieval.index.similarities(rest, taste), max(count, _FILL))]
            keys = np.concatenate([keys, sources["catalog"]])
        return self._order(viewer, taste, keys, count)._replace(sources=sources)

    def rank(self, state: UserState, ask: Ask, videos: Sequence[str]) -> Ranking:
        """The caller chose these, so watched and unknown videos stay. Those that can't be shown go."""
        catalog, viewer = self.knowledge.catalog, state.viewer(ask.user, ask.now, ask.context, ask.current)
        keys = _keys(dict.fromkeys(videos))
        keys = keys[catalog.showable(keys, ask.today) | (catalog.table.find(keys) < 0)]
        return self._order(viewer, self.knowledge.taste(viewer), keys, len(keys))

    def similar(self, video: str, today: int, count: int) -> Ranking:
        """By the cosine of the videos' vectors, plus up to 1 for being watched together."""
        knowledge, key = self.knowledge, video_key(video)
        knowledge.index_new_videos()
        index = knowledge.retrieval.index
        vector = index.vector(key)
        neighbours, shares = knowledge.learned.together.neighbours(key)
        keys = allowed(
            knowledge, np.concatenate([neighbours, index.search(vector, 2 * count + 1)]), b"", _keys([video]), today
        )
        if len(keys) < count:
            keys = allowed(knowledge, knowledge.catalog.keys, b"", _keys([video]), today)
        scores = index.similarities(keys, vector)
        _, own, theirs = np.intersect1d(keys, neighbours, return_indices=True)
        scores[own] += np.sqrt(shares[theirs].clip(min=0))
        return _best(keys, scores, None, count)

    def _order(self, viewer: Viewer, taste: Floats, keys: Ints, count: int) -> Ranking:
        knowledge = self.knowledge
        self.finished("candidates")
        interests = knowledge.interest(viewer, taste, keys)
        if not len(keys) or not knowledge.weights.ranker.examples:  # the ranker's factors would all be 1
            return _best(keys, as_score(knowledge.blend_score(interests)), None, count)
        if len(keys) > max(count, _SHORTLIST):
            shortlist = top(knowledge.blend_score(interests), max(count, _SHORTLIST))
            keys, interests = keys[shortlist], interests[shortlist]
        rows = knowledge.rows(viewer, keys, interests)
        self.finished("features")
        scores = knowledge.scores(rows)
        self.finished("ranker")
        return _best(keys, scores.score, scores.unplaced, count)
