"""Trains the ranker and the blend in time order, and keeps the video statistics.

A slate's features are computed once, when it is shown, and trained on when its labels close.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np

from models.arrays import Array, Arrays, Composite, Floats, Ints, Saved
from models.monitor import Monitor
from models.ranker import Rows
from streams.activity import TILES, unpack_keys
from streams.config import milliseconds
from streams.effects import entity_keys
from streams.features.interest import INTEREST
from streams.held import Held, Lessons, Slate, labels_of, no_labels
from streams.knowledge import Knowledge, Scores
from streams.records import Closed, Corrected, Listing, Record, Shown, Tick, Viewer, Watched

Gather = Callable[[Knowledge, Viewer, Floats], Ints]  # the candidates that serving would have for a viewer and taste

_GROUP = 48  # a watched video and its negatives
_GROUPS = 16  # per step of the blend
_EVERY_WATCH_UNTIL = 20_000  # then the blend learns from every second watch, from twice that every third, up to:
_THINNEST = 4
_PREDICTED_AT_ONCE = 256


class Observer(Protocol):
    """Follows each slate from its prediction to its final labels."""

    def predicted(self, impression: int, scores: Scores) -> None: ...

    def labelled(self, impression: int, place: int, labels: Floats) -> None: ...


class Learner(Composite):
    def __init__(self, knowledge: Knowledge, gather: Gather, observer: Observer | None = None) -> None:
        config = knowledge.config
        self.knowledge = knowledge
        self.frozen = False  # the weights then stay as they are, and the statistics go on
        self.monitor = Monitor()
        self._gather, self._observer = gather, observer
        self._held = Held(config.max_held_rows, milliseconds(config.join_window + config.correction_horizon))
        self._lessons = Lessons()
        self._unpredicted: list[Slate] = []
        self._groups = np.zeros((_GROUPS, _GROUP, len(INTEREST)), np.float32)
        self._tally = np.zeros(2, np.int64)  # groups gathered; closed rows that there had been no room to hold

    @property
    def dropped_rows(self) -> int:
        return int(self._tally[1])

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"learned": self.knowledge.learned}

    def training_parts(self) -> Mapping[str, Saved | Array]:
        waiting: dict[str, Saved | Array] = {"held": self._held, "lessons": self._lessons, "groups": self._groups}
        return waiting | {"monitor": self.monitor, "tally": self._tally}

    def export(self, whole: bool) -> Arrays:
        self._predict()
        return super().export(whole)

    def report(self) -> dict[str, float]:
        return self.monitor.report() | {"rows_dropped_total": self.dropped_rows}

    def consume(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case Shown():
                    self._show(record)
                case Watched():
                    self._watch(record)
                case Closed():
                    self._label(record.impression, 0, record.tiles, closing=True)
                case Corrected():
                    self._label(record.impression, record.place, record.tile, closing=False)
                case Listing():
                    self.knowledge.put(record)
                case Tick():
                    self._predict()
                    self._train()

    def _show(self, shown: Shown) -> None:
        knowledge, viewer, videos = self.knowledge, shown.viewer, unpack_keys(shown.videos).copy()
        interests = knowledge.interest(viewer, knowledge.taste(viewer), videos)
        rows = knowledge.rows(viewer, videos, interests, shown.first_position)
        entities = entity_keys(knowledge.catalog.table.view, videos, viewer.user, viewer.surface, shown.first_position)
        labels = no_labels(len(videos))
        slate = Slate(shown.impression, viewer.now, rows, entities, labels.copy(), labels, labels)
        self._held.add(slate)
        self._unpredicted.append(slate)
        if len(self._unpredicted) >= _PREDICTED_AT_ONCE:
            self._predict()

    def _predict(self) -> None:
        """Runs before any weight changes, so a prediction made here is the one that showing would have made."""
        if not self._unpredicted:
            return
        rows = Rows.join([slate.rows for slate in self._unpredicted])
        # In chunks of one shape: rounding depends on the shape, and must not depend on the rows that came later.
        viewers = np.zeros((_PREDICTED_AT_ONCE, rows.viewers.shape[1]), np.int64)
        viewers[: len(rows.viewers)] = rows.viewers
        rows, count = rows._replace(viewers=viewers), len(rows.slate)
        places = np.arange(count + -count % _PREDICTED_AT_ONCE).clip(max=count - 1).reshape(-1, _PREDICTED_AT_ONCE)
        chunks = [self.knowledge.scores(rows.take(chunk)) for chunk in places]
        unplaced, placed, score = map(np.concatenate, zip(*chunks, strict=True))
        start = 0
        for slate in self._unpredicted:
            own = slice(start, start := start + len(slate.labels))
            slate.predictions[:] = placed[own]
            if self._observer:
                self._observer.predicted(slate.impression, Scores(unplaced[own], placed[own], score[own]))
        self._unpredicted = []

    def _label(self, impression: int, place: int, tiles: bytes, closing: bool) -> None:
        labels = labels_of(TILES.array(tiles), self.knowledge.catalog.table.view)
        slate = self._held.get(impression)
        if self._observer:
            self._observer.labelled(impression, place, labels)
        if slate is None:
            self._tally[1] += closing * len(labels)
            return
        own = slice(place, place + len(labels))
        former, entities = slate.labels[own].copy(), slate.entities[own]
        slate.labels[own] = labels
        self.knowledge.learned.effects.learn(entities, labels, former, slate.now)
        if not self.frozen:
            rows = slate.rows if len(labels) == len(slate.labels) else slate.rows.take(own)
            self._lessons.add(Slate(impression, slate.now, rows, entities, slate.predictions[own], labels, former))
            if self._lessons.rows >= self.knowledge.config.ranker.batch_size:
                self._train()

    def _train(self) -> None:
        if self._lessons and not self.frozen:
            self._predict()
            rows, predictions, labels, former = self._lessons.take()
            self.monitor.update(predictions, labels, former)
            self.knowledge.learned.ranker.learn(rows, labels, former)

    def _watch(self, watched: Watched) -> None:
        learned = self.knowledge.learned
        watches = learned.trends.watches
        if not self.frozen and watches % min(1 + watches // _EVERY_WATCH_UNTIL, _THINNEST) == 0:
            self._teach_blend(
                watched.viewer, watched.video, np.random.default_rng([self.knowledge.config.seed, watches])
            )
        learned.trends.count(watched.video, watched.viewer.now)
        learned.together.count(watched.viewer, watched.video)

    def _teach_blend(self, viewer: Viewer, video: int, random: np.random.Generator) -> None:
        knowledge = self.knowledge
        taste = knowledge.taste(viewer)
        candidates = self._gather(knowledge, viewer, taste)
        others = candidates[candidates != video]
        # A watch that no source found, or that itself put the video in the catalog, would teach that the least
        # likely candidates are the best.
        if not 0 < len(others) < len(candidates) or knowledge.catalog.first_mentioned(video) >= viewer.now:
            return
        group = np.concatenate([[video], others[random.integers(0, len(others), _GROUP - 1)]])
        self._groups[self._tally[0] % _GROUPS] = knowledge.interest(viewer, taste, group)
        self._tally[0] += 1
        if self._tally[0] % _GROUPS == 0:
            self._predict()
            knowledge.learned.blend.learn(self._groups)
