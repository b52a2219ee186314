"""Runs every serving path once on a scratch catalog, so that no request waits for numba to compile."""

import numpy as np

from serving.recommender import Ask, Recommender
from streams.activity import TILES, Tile
from streams.config import StreamConfig
from streams.knowledge import Knowledge
from streams.records import Listing
from streams.users import UserState


def warm_up() -> None:
    knowledge, state = Knowledge(StreamConfig()), UserState(tiles=TILES.pack(Tile(1, 1, 0, 1)))
    recommender = Recommender(knowledge)
    for video in "ab":
        recommender.put(Listing(video, 0))
    keys = recommender.recommend(state, Ask("user", 1, 1), 10).keys
    recommender.similar("a", 1, 10)
    viewer = state.viewer("user", 1)
    knowledge.scores(knowledge.rows(viewer, keys, knowledge.interest(viewer, knowledge.taste(viewer), keys)))
    np.isin(keys, keys)  # imports a module on first use
