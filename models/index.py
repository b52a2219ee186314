"""Nearest videos by inner product: an HNSW graph, and exact search over videos added since it was built."""

import sys
from collections.abc import Mapping
from pathlib import Path

import hnswlib
import numpy as np

from models.arrays import Array, Composite, Floats, Ints, Saved, vector_kernel
from models.table import Table, View, find

LEAST_RECALL, _WANTED_RECALL = 0.9, 0.975
_WIDENINGS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)


def top(scores: Array, count: int) -> Ints:
    """The places of the `count` highest scores, in no order."""
    return np.arange(len(scores)) if len(scores) <= count else np.argpartition(-scores, count)[:count]


@vector_kernel
def _similarities(view: View, keys: Ints, query: Floats) -> Floats:
    slots, vectors = view.slots, view.floats
    out = np.zeros(len(keys), np.float32)
    for i in range(len(keys)):
        row = find(slots, keys[i])
        if row >= 0:
            total = np.float32(0)
            for d in range(len(query)):
                total += vectors[row, d] * query[d]
            out[i] = total
    return out


class Index(Composite):
    """The graph never changes once built: hnswlib can't search while it inserts, and an insert can take long."""

    def __init__(self, dimensions: int) -> None:
        # Graph labels are row numbers, so rows must never be evicted. The next build leaves dropped videos out.
        self._vectors = Table(sys.maxsize, floats=dimensions)
        self._graph = hnswlib.Index("ip", dimensions)
        self._ef = np.zeros(1, np.int64)
        self._built = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return self._vectors.size

    @property
    def built(self) -> int:
        """Videos in the graph."""
        return int(self._built[0])

    @property
    def ef(self) -> int:
        """How widely the graph is searched; never less than the count that is asked for."""
        return max(int(self._ef[0]), 1)

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"vectors": self._vectors, "ef": self._ef, "built": self._built}

    def add(self, keys: Ints, vectors: Floats) -> None:
        rows = self._vectors.admit(keys, 0)
        self._vectors.floats[rows] = vectors

    def build(self, seed: int, bridges: Floats | None = None) -> None:
        """`bridges` are users' vectors. Searches pass through them, from one tight cluster of videos to another."""
        labels = range(len(self), len(self) + (0 if bridges is None else len(bridges)))
        self._graph.init_index(max(labels.stop, 1), M=16, ef_construction=80, random_seed=seed)
        if labels:
            self._graph.add_items(bridges, labels, num_threads=1)
        if len(self):
            # Shuffled: in a catalog's own order, groups of similar videos can end up cut off from the rest.
            # On one thread, because the graph depends on the order of insertion.
            order = np.random.default_rng(seed).permutation(len(self))
            self._graph.add_items(self._vectors.floats[order], order, num_threads=1)
        for label in labels:
            self._graph.mark_deleted(label)
        self._built[0] = len(self)

    def tune(self, queries: Floats, count: int) -> float:
        """Widen the search until it finds nearly all of the nearest `count`, or else give the graph up.

        Returns the recall that it reached.
        """
        bars = self._bars(queries, count)
        for widening in _WIDENINGS:
            self._ef[0] = widening * count
            self._graph.set_ef(self.ef)
            if (recall := self._recall(queries, bars, count)) >= _WANTED_RECALL:
                break
        if recall < LEAST_RECALL:  # slow is better than wrong
            self._built[0] = 0
            return self._recall(queries, bars, count)
        return recall

    def save_graph(self, path: Path) -> None:
        self._graph.save_index(str(path))

    def load_graph(self, path: Path) -> None:
        self._graph.load_index(str(path))
        self._graph.set_ef(self.ef)

    def missing(self, keys: Ints) -> Ints:
        absent: Ints = keys[self._vectors.find(keys) < 0]
        return absent

    def vector(self, key: int) -> Floats:
        row = find(self._vectors.view.slots, key)
        vector: Floats = self._vectors.floats[row] * (row >= 0)
        return vector

    def similarities(self, keys: Ints, query: Floats) -> Floats:
        """Zero for a key that isn't here."""
        return _similarities(self._vectors.view, keys, query)

    def recall(self, queries: Floats, count: int) -> float:
        """The share of the truly nearest `count` that `search` finds. An equally near video counts as found."""
        return self._recall(queries, self._bars(queries, count), count)

    def search(self, query: Floats, count: int) -> Ints:
        """The keys of the nearest `count` videos, in no order."""
        rows, scores, exact_from = np.zeros(0, np.int64), np.zeros(0, np.float32), 0
        if self.built > count:
            try:
                labels, distances = self._graph.knn_query(query, count, num_threads=1)
                rows, scores, exact_from = labels[0].astype(np.int64), 1 - distances[0], self.built
            except RuntimeError:
                pass  # it reached fewer than `count`, as happens among many equal vectors: search them all
        if exact_from < len(self):
            rows = np.concatenate([rows, np.arange(exact_from, len(self))])
            scores = np.concatenate([scores, self._vectors.floats[exact_from : len(self)] @ query])
            rows = rows[top(scores, count)]
        keys: Ints = self._vectors.keys[rows]
        return keys

    def _bars(self, queries: Floats, count: int) -> list[float]:
        """For each query, the similarity of its `count`th nearest video, by exact search."""
        every = (self._vectors.floats[: len(self)] @ query for query in queries)
        return [float(scores[top(scores, count)].min()) - 1e-6 for scores in every]

    def _recall(self, queries: Floats, bars: list[float], count: int) -> float:
        found = [self.similarities(self.search(q, count), q) >= bar for q, bar in zip(queries, bars, strict=True)]
        return float(np.mean(found))
