"""Runs every serving path once on a scratch catalog, so that no request waits for numba to compile."""

from serving.ranking import Ask
from serving.recommender import Recommender
from streams.activity import TILES, VIEWINGS, Tile, Viewing
from streams.config import StreamConfig
from streams.keys import video_key
from streams.knowledge import Knowledge
from streams.records import Listing
from streams.users import UserState


def warm_up() -> None:
    state = UserState(tiles=TILES.pack(Tile(1, 1, 0, 1)), viewings=VIEWINGS.pack(Viewing(video_key("a"), 1, 0)))
    knowledge = Knowledge(StreamConfig(explore=0.5))
    recommender = Recommender(knowledge)
    recommender.put([Listing(video, 0, duration=1, series="s" if video in "ab" else None) for video in "abcdefghijkl"])
    for surface in knowledge.config.surfaces:
        ask = Ask("user", 1, 1, {"surface": surface}, "c", explain=True)
        keys = recommender.recommend(state, ask, 10).keys
    recommender.similar(ask, 10)
    viewer = state.viewer("user", 1)
    knowledge.scores(knowledge.rows(viewer, keys, knowledge.interest(viewer, knowledge.taste(viewer), keys)))
    knowledge.catalog.table.remove(keys)  # as an update with evictions does
