"""Running outcome rates as additive effects of the surface, video, channel and user, each shrunk towards zero.

An outcome's logit is the sum of its row's effects. Each effect is a Gaussian belief, updated as in a Kalman
filter, so a video gets no credit for having been shown to eager users or in the first position.
"""

from collections.abc import Mapping

import numpy as np

from models.arrays import Array, Composite, Floats, Ints, Saved, kernel
from models.objectives import CLICK, DISLIKE, LIKE, SECONDS
from models.table import Table, View, find, mix
from streams.catalog import CHANNEL

# Surface, video, channel, user, user on this surface, video on this surface; then the position, which is no feature.
_VARIANCES = (4.0, 0.2, 0.15, 0.4, 0.2, 0.05, 0.05)
ENTITIES = len(_VARIANCES) - 1
_OUTCOMES = (CLICK, SECONDS, LIKE, DISLIKE)  # watch time is fitted as log(1 + seconds)
OUTCOMES = len(_OUTCOMES)  # a row holds their means, and then how much of each prior variance is gone
_SECONDS_VARIANCE = 1.5
_DRIFT = 0.0005  # of the prior variance that each observation gives back


@kernel
def entity_keys(catalog: View, videos: Ints, user: int, surface: int, first_position: int) -> Ints:
    slots, ints = catalog.slots, catalog.ints
    keys = np.zeros((len(videos), ENTITIES + 1), np.int64)
    for i in range(len(videos)):
        row = find(slots, videos[i])
        keys[i, 0] = surface
        keys[i, 1] = videos[i]
        keys[i, 2] = ints[row, CHANNEL] if row >= 0 else 0
        keys[i, 3] = user
        keys[i, 4] = mix(user, surface)
        keys[i, 5] = mix(videos[i], surface)
        keys[i, 6] = mix(surface, min(first_position + i, 64))
    return keys


@kernel
def _observed(labels: Floats, i: int, objective: int) -> float:
    if objective == SECONDS:
        return float(np.log1p(labels[i, SECONDS]))
    return float(labels[i, objective]) if objective == CLICK or labels[i, CLICK] == 1 else np.nan


@kernel
def _update(effects: View, rows: Ints, labels: Floats, former: Floats) -> None:
    floats = effects.floats
    for i in range(len(rows)):
        for o, objective in enumerate(_OUTCOMES):
            new, old = _observed(labels, i, objective), _observed(former, i, objective)
            if np.isnan(new):
                continue
            total = variance = 0.0
            for e, prior in enumerate(_VARIANCES):
                if rows[i, e] >= 0:
                    total += floats[rows[i, e], o]
                    variance += prior * (1 - floats[rows[i, e], OUTCOMES + o])
            expected = total if objective == SECONDS else 1 / (1 + np.exp(-total))
            error = new - (expected if np.isnan(old) else old)
            curvature = expected * (1 - expected)
            if objective == SECONDS:
                error, curvature = error / _SECONDS_VARIANCE, 1 / _SECONDS_VARIANCE
            for e, prior in enumerate(_VARIANCES):
                row = rows[i, e]
                if row >= 0:
                    left = 1 - floats[row, OUTCOMES + o]
                    gain = prior * left / (1 + curvature * variance)
                    floats[row, o] += gain * error
                    if np.isnan(old):  # a correction is no new observation
                        floats[row, OUTCOMES + o] = (1 - left * (1 - gain * curvature)) * (1 - _DRIFT * left)


class Effects(Composite):
    def __init__(self, capacity: int) -> None:
        self.table = Table(capacity, floats=2 * OUTCOMES)

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"table": self.table}

    def learn(self, keys: Ints, labels: Floats, former: Floats, now: int) -> None:
        """`keys` are from `entity_keys`; `former` labels are NaN for a row seen for the first time."""
        rows = self.table.admit(keys.ravel(), now).reshape(keys.shape)
        _update(self.table.view, rows, labels, former)
