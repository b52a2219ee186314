"""Collision-free embeddings, pooled and updated outside autograd, so a step costs the same for any table size."""

from collections.abc import Sequence

import numpy as np

from models.arrays import Floats, Ints, kernel, vector_kernel
from models.frequent import FrequentRows
from models.table import View, find, mix

_EVEN = np.ones(1024, np.float32)


def field_bounds(widths: Sequence[int]) -> Ints:
    """Where each field starts in a row of keys, and where the last one ends. A field is a bag, padded with 0."""
    return np.cumsum([0, *widths], dtype=np.int64)


@kernel
def _add_initial(vector: Floats, key: int, seed: int, scale: float) -> None:
    """A key's first vector is random signs drawn from the key itself: every process can compute it."""
    bits = 0
    for d in range(len(vector)):
        if d % 64 == 0:
            bits = mix(key, seed + d)
        vector[d] += scale * (2 * ((bits >> (d % 64)) & 1) - 1)


@kernel
def _initialise(floats: Floats, keys: Ints, rows: Ints, seed: int, scale: float) -> None:
    for row in rows:
        _add_initial(floats[row, :-1], keys[row], seed, scale)


@vector_kernel
def _pool(view: View, keys: Ints, bounds: Ints, weights: Floats, seed: int, guess: float) -> Floats:
    slots, floats = view.slots, view.floats
    dimensions = floats.shape[1] - 1
    out = np.zeros((len(keys), len(bounds) - 1, dimensions), np.float32)
    for i in range(len(keys)):
        for field in range(len(bounds) - 1):
            total = np.float32(0)
            for column in range(bounds[field], bounds[field + 1]):
                key, weight = keys[i, column], weights[column]
                if key == 0:
                    continue
                total += weight
                row = find(slots, key)
                if row >= 0:
                    for d in range(dimensions):
                        out[i, field, d] += weight * floats[row, d]
                elif guess > 0:
                    _add_initial(out[i, field], key, seed, weight * guess)
            if total > 0:
                for d in range(dimensions):
                    out[i, field, d] *= np.float32(1 / total)
    return out


@vector_kernel
def _adagrad(
    view: View, keys: Ints, bounds: Ints, weights: Floats, gradient: Floats, rate: float, damping: float
) -> None:
    """Row-wise Adagrad: a row's last number is its sum of mean squared gradients."""
    slots, floats = view.slots, view.floats
    dimensions = floats.shape[1] - 1
    for i in range(len(keys)):
        for field in range(len(bounds) - 1):
            total = 0.0
            for column in range(bounds[field], bounds[field + 1]):
                total += weights[column] * (keys[i, column] != 0)
            if total == 0:
                continue
            square = np.float32(0)
            for d in range(dimensions):
                square += gradient[i, field, d] * gradient[i, field, d]
            for column in range(bounds[field], bounds[field + 1]):
                row = find(slots, keys[i, column])
                if row >= 0:
                    share = weights[column] / total
                    floats[row, dimensions] += square * share * share / dimensions
                    step = np.float32(rate * share / np.sqrt(floats[row, dimensions] + damping))
                    for d in range(dimensions):
                        floats[row, d] -= step * gradient[i, field, d]


class VectorRows(FrequentRows):
    """A row is a vector, and Adagrad's sum for it. With `guess`, a key without a row has its starting vector."""

    def __init__(
        self,
        dimensions: int,
        capacity: int,
        *,
        min_count: int,
        scale: float,
        rate: float,
        damping: float,
        seed: int,
        guess: bool = False,
    ) -> None:
        super().__init__(dimensions + 1, capacity, min_count)
        self._scale, self._rate, self._damping, self._seed = scale, rate, damping, seed
        self._guess = scale if guess else 0.0

    def _admit(self, keys: Ints) -> None:
        if len(created := self.observe(keys)):
            _initialise(self.table.floats, self.table.keys, created, self._seed, self._scale)


class Embeddings(VectorRows):
    """A field is the mean of its keys' vectors, or the weighted mean if its columns are given `weights`."""

    def pool(self, keys: Ints, bounds: Ints, weights: Floats = _EVEN) -> Floats:
        """[rows, columns] of keys to [rows, fields, dimensions]."""
        return _pool(self.table.view, keys, bounds, weights, self._seed, self._guess)

    def update(self, keys: Ints, bounds: Ints, gradient: Floats, weights: Floats = _EVEN) -> None:
        """Step against the gradient of a summed loss with respect to `pool(keys, bounds, weights)`."""
        self._admit(keys)
        _adagrad(self.table.view, keys, bounds, weights, np.ascontiguousarray(gradient), self._rate, self._damping)

    def start(self, keys: Ints, vectors: Floats) -> None:
        """Give these keys rows at once, with vectors from elsewhere."""
        rows = self.table.admit(keys, self.step)
        self.table.floats[rows, :-1] = vectors
