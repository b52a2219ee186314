"""Gives some of a page's places to videos that have hardly been shown, by Thompson sampling."""

import numpy as np

from models.arrays import Floats, Ints
from models.table import mix
from streams.activity import TILES
from streams.records import Viewer

POOL = 20  # videos that the bandit chooses between, and the most places on a page
_DRAWS = 200
_SPREAD = 0.5  # of the log score of a video that was never shown, around its prediction
_HALVED_AFTER = 10  # showings, for that variance


class Explorer:
    """Its dice are the user's latest impression, so any replica gives the same page until the next one."""

    def __init__(self, viewer: Viewer, share: float, count: int, served: int, seed: int) -> None:
        self.places: list[int] = []
        self._share = share
        # Without impressions nothing would tell the bandit what came of its choices.
        if share and viewer.tiles:
            dice = mix(TILES.get(viewer.tiles, -1).impression, mix(viewer.surface, served)) % 2**64
            self._random = np.random.default_rng([seed, dice])
            self.places = np.flatnonzero(self._random.random(count) < share)[:POOL].tolist()

    def choose(self, scores: Floats, showings: Floats) -> tuple[Ints, Floats]:
        """A video for each place while they last, and the chance that it had of being explored there."""
        spreads = _SPREAD / np.sqrt(1 + showings / _HALVED_AFTER)
        draws = np.log(scores + 1e-30) + spreads * self._random.standard_normal((_DRAWS, len(scores)))
        chosen, chances = [], []
        for _ in self.places[: len(scores)]:
            # The draws' winners are the distribution, so the chance is exact for these draws.
            winners = draws.argmax(1)
            chosen.append(winner := self._random.choice(winners))
            chances.append(self._share * np.mean(winners == winner))
            draws[:, winner] = -np.inf
        return np.array(chosen, np.int64), np.array(chances, np.float32)
