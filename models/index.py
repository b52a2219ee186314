"""Nearest videos by inner product: an HNSW graph, and exact search over videos added since it was built."""

import sys
from collections.abc import Mapping
from pathlib import Path

import hnswlib
import numpy as np

from models.arrays import Array, Composite, Floats, Ints, Saved, vector_kernel
from models.table import Table, View, find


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
        self.built = 0

    def __len__(self) -> int:
        return self._vectors.size

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"vectors": self._vectors}

    def add(self, keys: Ints, vectors: Floats) -> None:
        rows = self._vectors.admit(keys, 0)
        self._vectors.floats[rows] = vectors

    def build(self, seed: int) -> None:
        self._graph.init_index(max(len(self), 1), M=16, ef_construction=80, random_seed=seed)
        if len(self):
            # One thread, because the graph depends on the order of insertion.
            self._graph.add_items(self._vectors.floats[: len(self)], num_threads=1)
        self.built = len(self)

    def save_graph(self, path: Path) -> None:
        self._graph.save_index(str(path))

    def load_graph(self, path: Path) -> None:
        self._graph.load_index(str(path))
        self.built = self._graph.get_current_count()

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
        found = []
        for query in queries:
            scores = self._vectors.floats[: len(self)] @ query
            least = scores[top(scores, count)].min()
            found.append(np.mean(self.similarities(self.search(query, count), query) >= least - 1e-6))
        return float(np.mean(found))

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
