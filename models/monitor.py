"""Rolling quality of the predictions that were made when videos were shown, and alarms on drift."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from models.arrays import Array, Composite, Floats, Saved
from models.objectives import CLICK, COMPLETION, LIKE, RATING, SECONDS

_HALF_LIFE = 20_000  # rows
_BINS = 256  # of logits, for AUC
_CHUNK = 1000  # rows that make one observation for the drift detectors
_SIGNALS = ("click_loss", "click_rate")
_ROWS, _LOSS, _PREDICTED, _ACTUAL = range(4)


class Monitor(Composite):
    """Everything is a decayed sum over rows, so a correction takes its former label out and puts the new one in.

    River's rolling metrics take one row at a time, which would cost more than the training.
    """

    def __init__(self, objectives: Sequence[str]) -> None:
        self._objectives = objectives
        self._sums = np.zeros((4, len(objectives)))
        self._bins = np.zeros((2, len(objectives), _BINS))  # misses, hits
        self._chunk = np.zeros(4)  # the click's sums since the last observation
        self._alarms = np.zeros(len(_SIGNALS), np.int64)

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"sums": self._sums, "bins": self._bins, "chunk": self._chunk, "alarms": self._alarms}

    @cached_property
    def _detectors(self) -> list[Any]:
        from river.drift import PageHinkley  # takes a second to import

        # On logarithms, so that the thresholds are shares and suit any click rate.
        return [PageHinkley(delta=0.1, threshold=2, mode=mode) for mode in ("up", "both")]

    def update(self, predictions: Floats, labels: Floats, former: Floats) -> None:
        if not np.isfinite(predictions).all():  # by weights that the gate has since thrown out
            return
        kept = 0.5 ** (np.isnan(former[:, CLICK]).sum() / _HALF_LIFE)
        self._sums *= kept
        self._bins *= kept
        predicted = predictions.astype(np.float64)
        chances = predicted.clip(1e-7, 1 - 1e-7)
        bins = ((np.log(chances / (1 - chances)) + 10) / 16 * _BINS).clip(0, _BINS - 1).astype(np.int64)
        for sign, rows in ((1, labels), (-1, former)):
            known = ~np.isnan(rows)
            known[rows[:, CLICK] != 1, LIKE:] = False
            actual = np.nan_to_num(rows)
            losses = -actual * np.log(chances) - (1 - actual) * np.log(1 - chances)
            losses[:, SECONDS] = np.abs(predicted - actual)[:, SECONDS]
            losses[:, RATING] = (predicted - actual)[:, RATING] ** 2
            sums = sign * (np.stack([known, losses, predicted, actual]) * known).sum(1)
            self._sums += sums
            self._chunk += sums[:, CLICK]
            np.add.at(self._bins, ((actual[known] > 0).astype(np.int64), known.nonzero()[1], bins[known]), sign)
        if self._chunk[_ROWS] >= _CHUNK and self._chunk[_PREDICTED] >= 100:  # enough clicks for a steady rate
            for at, (detector, column) in enumerate(zip(self._detectors, (_LOSS, _ACTUAL), strict=True)):
                detector.update(np.log(max(self._chunk[column], 1) / self._chunk[_ROWS]))
                self._alarms[at] += detector.drift_detected
            self._chunk[:] = 0

    def report(self) -> dict[str, float]:
        """By "metric:label". An objective that the site doesn't report is left out."""
        report = {f"drift_alarms_total:{name}": float(n) for name, n in zip(_SIGNALS, self._alarms, strict=True)}
        for o, name in enumerate(self._objectives):
            rows, loss, predicted, actual = self._sums[:, o].tolist()
            if rows > 0 and actual > 0.5:
                report |= {f"rolling_loss:{name}": loss / rows, f"rolling_calibration:{name}": predicted / actual}
                misses, hits = self._bins[:, o].clip(min=0)
                if o not in (SECONDS, COMPLETION, RATING) and misses.sum() > 0.5:
                    ahead = hits @ (np.cumsum(misses) - misses / 2)
                    report[f"rolling_auc:{name}"] = float(ahead / hits.sum() / misses.sum())
        return report
