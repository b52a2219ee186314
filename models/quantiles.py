"""Numbers enter the ranker as their quantile q, with q squared and its root (Covington et al., 2016).

Quantiles flatten the tails, so the standard score comes too.
"""

from collections.abc import Mapping

import numpy as np

from models.arrays import Array, Composite, Floats, Saved, kernel

_KNOTS = 32
_SAMPLE = 4096
_FARTHEST = 4  # standard deviations


@kernel
def _transform(numbers: Floats, knots: Floats, scales: Floats, powers: bool) -> Floats:
    width = numbers.shape[1]
    out = np.zeros((len(numbers), (4 if powers else 2) * width), np.float32)
    for i in range(len(numbers)):
        for j in range(width):
            x = numbers[i, j]
            if np.isnan(x):
                continue
            below = reached = 0
            for k in range(_KNOTS):
                below += knots[j, k] < x
                reached += knots[j, k] <= x
            if below < reached:  # a tie takes the middle of its run
                rank = (below + reached - 1) / 2
            elif below == 0 or below == _KNOTS:
                rank = min(below, _KNOTS - 1)
            else:
                rank = below - 1 + (x - knots[j, below - 1]) / (knots[j, below] - knots[j, below - 1])
            q = np.float32(rank / (_KNOTS - 1))
            # Centred and scaled, so that a missing number is the average one.
            out[i, j] = min(max((x - scales[0, j]) * scales[1, j], -_FARTHEST), _FARTHEST)
            out[i, width + j] = 3 * (q - 1 / 2)
            if powers:
                out[i, 2 * width + j] = 3 * (q * q - 1 / 3)
                out[i, 3 * width + j] = 3 * (np.sqrt(q) - 2 / 3)
    return out


class Quantiles(Composite):
    """Learns each column's distribution from a sample in which new rows slowly replace old ones."""

    def __init__(self, width: int, powers: bool = True) -> None:
        self.outputs, self._powers = (4 if powers else 2) * width, powers
        self._scales = np.zeros((2, width), np.float32)  # the mean; 1 / the standard deviation
        self._knots = np.zeros((width, _KNOTS), np.float32)
        self._sample = np.full((_SAMPLE, width), np.nan, np.float32)
        self._tally = np.zeros(2, np.int64)  # rows seen; rows seen at the last fit

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"knots": self._knots, "scales": self._scales}

    def training_parts(self) -> Mapping[str, Saved | Array]:
        return {"sample": self._sample, "tally": self._tally}

    def transform(self, numbers: Floats) -> Floats:
        """[rows, width], NaN where missing, to [rows, outputs]."""
        return _transform(numbers, self._knots, self._scales, self._powers)

    def learn(self, numbers: Floats, random: np.random.Generator) -> None:
        seen, fitted = self._tally.tolist()
        order = seen + np.arange(len(numbers))
        places = np.where(order < _SAMPLE, order, random.integers(0, np.minimum(order + 1, 16 * _SAMPLE)))
        self._sample[places[places < _SAMPLE]] = numbers[places < _SAMPLE]
        self._tally[0] = seen = seen + len(numbers)
        if seen - fitted >= min(fitted // 4, _SAMPLE):
            self._tally[1] = seen
            ordered = np.sort(self._sample.T)  # NaN sorts last
            last = np.maximum((~np.isnan(ordered)).sum(1, keepdims=True) - 1, 0)
            picks = np.rint(last * np.linspace(0, 1, _KNOTS)).astype(np.int64)
            self._knots[...] = np.nan_to_num(np.take_along_axis(ordered, picks, 1))
            inner = self._knots[:, 1:-1].astype(np.float64)  # the ends may be absurd
            spread = np.where(inner.std(1) > 0, inner.std(1), self._knots.astype(np.float64).std(1))
            self._scales[...] = inner.mean(1), (spread > 1e-20) / spread.clip(min=1e-20)
