"""The ranker's linear path from its numbers to its logits, trained by approximate Newton steps.

The numbers are strongly correlated, and first-order steps need several times the rows to sort them out. One
covariance serves all objectives, each scaled by the curvature that it has met so far.
"""

from collections.abc import Mapping

import numpy as np

from models.arrays import Array, Composite, Floats, Saved

_PRIOR_PRECISION = 1000
_MOST_CURVATURE = 20_000  # so that the steps stay large enough to follow a change
_COVARIANCE_ROWS = 25_000  # its memory
_STEADY = 8192  # rows; it is then refitted this often, and from every fourth row


class Linear(Composite):
    def __init__(self, inputs: int, outputs: int) -> None:
        self._weights = np.zeros((inputs + 1, outputs), np.float32)  # the last row is the bias
        self._covariance = np.zeros((inputs + 1, inputs + 1), np.float32)
        self._axes = np.eye(inputs + 1, dtype=np.float32)
        self._variances = np.ones(inputs + 1, np.float32)
        self._curvature = np.zeros(outputs)
        self._tally = np.zeros(3)  # rows seen; rows seen at the last fit; the covariance's weight

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"weights": self._weights}

    def training_parts(self) -> Mapping[str, Saved | Array]:
        return {name: getattr(self, f"_{name}") for name in ("covariance", "axes", "variances", "curvature", "tally")}

    def logits(self, inputs: Floats) -> Floats:
        logits: Floats = inputs @ self._weights[:-1] + self._weights[-1]
        return logits

    def learn(self, inputs: Floats, gradient: Floats, curvature: Floats) -> None:
        """The first and second derivatives of each row's loss by its logits."""
        inputs = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
        self._follow(inputs)
        self._curvature[:] = (self._curvature + curvature.sum(0)).clip(0, _MOST_CURVATURE)
        pull = self._axes.T @ (inputs.T @ gradient)
        # This batch counts by its own spread too: it may lie along an axis that the covariance has not seen yet.
        spread = np.square(inputs[:: max(len(inputs) // 16, 1)] @ self._axes).mean(0)
        precision = np.outer(self._variances, self._curvature) + np.outer(spread, np.abs(curvature).sum(0))
        self._weights -= self._axes @ (pull / (_PRIOR_PRECISION + precision)).astype(np.float32)

    def _follow(self, inputs: Floats) -> None:
        seen, fitted, weight = self._tally.tolist()
        sample, kept = inputs[:: 4 if seen > _STEADY else 1], float(np.exp(-len(inputs) / _COVARIANCE_ROWS))
        self._covariance *= kept
        self._covariance += sample.T @ sample
        seen, weight = seen + len(inputs), weight * kept + len(sample)
        if seen - fitted >= min(fitted / 4, _STEADY):
            fitted = seen
            variances, self._axes[...] = np.linalg.eigh(self._covariance / weight)
            self._variances[...] = variances.clip(min=0)
        self._tally[:] = seen, fitted, weight
