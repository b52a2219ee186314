"""Retrains the candidate model from its last weights on the watches since, and builds a new index."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from models.arrays import Floats, Ints
from models.index import Index
from streams.catalog import DURATION, HIDDEN, Catalog
from streams.config import StreamConfig
from streams.history import most
from streams.records import Listing, Progressed, Record, Watched
from streams.retrieval import NEAREST, Retrieval, user_inputs, video_inputs

_BATCH = 256
_FIRST_WATCHES = 100  # then twice as many each time, up to the setting
_MOST_WATCHES = 200_000  # held in memory
_PER_USER = 20  # examples' worth of weight in one retraining
_LEAST_COMPLETION = 0.1
_UNIFORM_SHARE = 0.2  # of negatives, so that videos nobody watches are pushed down too
_RECALL_QUERIES = 20
_UNINDEXED = 20_000  # videos; exact search over more would slow requests


@dataclass(slots=True)
class _Example:
    user: int
    now: int
    inputs: Ints
    video: int
    seconds: float


class Retrainer:
    def __init__(self, config: StreamConfig, retrieval: Retrieval) -> None:
        self.catalog = Catalog(config.max_videos)
        self.retrieval = retrieval
        self._config = config
        self._examples: list[_Example] = []
        self._latest: dict[tuple[int, int], _Example] = {}
        self._listings = 0
        self._report: dict[str, float] = {}

    @property
    def holds_watches(self) -> bool:
        """Whether a restart would have to read some of the log again."""
        return bool(self._examples)

    @property
    def stale(self) -> bool:
        """Whether anything has come that a retraining would take in."""
        return bool(self._examples or self._listings)

    @property
    def due(self) -> bool:
        """A build costs in proportion to the catalog, so a large catalog waits for more new data."""
        warming_up = max(_FIRST_WATCHES, int(self.retrieval.tally[1]))
        enough = max(min(self._config.retrain_watches, warming_up), len(self.catalog) // 5)
        unindexed = len(self.catalog) - self.retrieval.index.built
        return len(self._examples) >= min(enough, _MOST_WATCHES) or (
            self._listings > 0 and unindexed >= max(_UNINDEXED, len(self.catalog) // 5)
        )

    def report(self) -> dict[str, float]:
        return self._report

    def put(self, listing: Listing) -> None:
        self.catalog.put(listing)
        self._listings += 1

    def consume(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case Listing():
                    self.put(record)
                case Watched(viewer, video, seconds):
                    example = _Example(viewer.user, viewer.now, user_inputs(viewer, self.catalog), video, seconds)
                    self._examples.append(example)
                    self._latest[viewer.user, video] = example
                case Progressed(user, video, seconds) if (user, video) in self._latest:
                    self._latest[user, video].seconds = most(self._latest[user, video].seconds, seconds)

    def retrain(self) -> Retrieval:
        """Trains `retrieval` in place and gives it a new index."""
        retrieval, catalog = self.retrieval, self.catalog
        if self._examples:
            self._train(np.random.default_rng([self._config.seed, retrieval.version]))
        retrieval.tally[:2] += (1, len(self._examples))
        retrieval.tally[2] = max([retrieval.tally[2], *(example.now for example in self._examples)])
        retrieval.index = Index(self._config.candidates.dimensions)
        retrieval.add(catalog.keys[catalog.table.ints[: len(catalog), HIDDEN] == 0], catalog)
        retrieval.index.build(self._config.seed)
        if self._examples and len(retrieval.index):
            users = np.concatenate([example.inputs for example in self._examples[-_RECALL_QUERIES:]])
            self._report = {"index_recall": retrieval.index.recall(retrieval.model.user_vectors(users), NEAREST)}
        self._examples, self._latest, self._listings = [], {}, 0
        return retrieval

    def _weights(self, videos: Ints) -> Floats:
        """By completion where it is known, and less for a user with many watches."""
        rows = self.catalog.table.find(videos)
        durations = np.where(rows >= 0, self.catalog.table.floats[rows, DURATION], 0)
        completions = np.array([example.seconds for example in self._examples]) / np.where(
            durations > 0, durations, np.nan
        )
        counts = Counter(example.user for example in self._examples)
        shares = [min(_PER_USER / counts[example.user], 1) for example in self._examples]
        weights: Floats = (np.nan_to_num(completions, nan=1).clip(_LEAST_COMPLETION, 1) * shares).astype(np.float32)
        return weights

    def _train(self, random: np.random.Generator) -> None:
        settings, examples, catalog = self._config.candidates, self._examples, self.catalog
        videos, times = (
            np.array([example.video for example in examples]),
            np.array([example.now for example in examples]),
        )
        ages = ((times.max() - times) / max(times.max() - times.min(), 1)).astype(np.float32)
        weights = self._weights(videos)
        watched, which = np.unique(videos, return_inverse=True)
        shares = np.bincount(which, weights) ** 0.75
        shares /= shares.sum()
        bounds = np.cumsum(shares)
        uniform = round(_UNIFORM_SHARE * settings.negatives)

        for _ in range(settings.epochs):
            for batch in np.array_split(random.permutation(len(examples)), -(-len(examples) // _BATCH)):
                drawn = np.searchsorted(bounds, random.random(settings.negatives - uniform) * bounds[-1])
                keys = np.concatenate([videos[batch], watched[drawn], random.choice(catalog.keys, uniform)])
                at = np.searchsorted(watched, keys).clip(max=len(watched) - 1)
                chances = (1 - _UNIFORM_SHARE) * shares[at] * (watched[at] == keys) + _UNIFORM_SHARE / len(catalog)
                self.retrieval.model.learn(
                    np.concatenate([examples[i].inputs for i in batch]),
                    ages[batch],
                    weights[batch],
                    video_inputs(
                        keys, np.concatenate([times[batch], random.choice(times[batch], settings.negatives)]), catalog
                    ),
                    np.log(chances).astype(np.float32),
                    random,
                )
