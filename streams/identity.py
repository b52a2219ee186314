"""Moves a visitor's activity to the account that they sign in to.

The two ids may belong to different workers, so one sends the other a notice.
"""

import numpy as np
from msgspec import Struct

from streams import history
from streams.activity import HANDED, IN_TRIAL, TILES, VIEWINGS, unpack_keys
from streams.events import Search, User
from streams.users import RECENT_TILES, UserState

_VISITORS = 1000  # linked to one account


class _Notice(Struct, tag_field="type", tag=str.lower):
    user: str  # whose worker it is for
    ts: int


class Handover(_Notice):
    visitor: str
    activity: UserState


class Erasure(_Notice):
    """The account that this visitor signed in to has been forgotten."""


Notice = Handover | Erasure


def give(state: UserState) -> UserState:
    """Take the activity out, so that the device's next user doesn't have it. Tiles stay too: the join needs them."""
    tiles = TILES.array(state.tiles).copy()
    new = tiles[tiles["flags"] & HANDED == 0][-RECENT_TILES:]
    new["flags"] &= ~IN_TRIAL
    tiles["flags"] |= HANDED
    state.tiles = tiles.tobytes()
    activity, blank = UserState(tiles=new.tobytes(), latest=state.latest, sidelined=state.sidelined), UserState()
    moved = ("viewings", "history", "disliked", "queries", "searches", "attrs", "profile", "amounts", "visitors")
    for name in (*moved, "impressions", "watches"):
        setattr(activity, name, getattr(state, name))
        setattr(state, name, getattr(blank, name))
    return activity


def take(state: UserState, handover: Handover) -> None:
    activity, continued = handover.activity, 0
    state.sidelined |= activity.sidelined
    for at, video in enumerate(activity.history):
        viewing = VIEWINGS.get(activity.viewings, at)
        known = history.viewing_of(state, viewing.video)
        same = known is not None and history.adjoins(known, viewing)
        history.store(state, video, history.merged(known, viewing, same))
        continued += same
    tiles = np.concatenate([TILES.array(state.tiles), TILES.array(activity.tiles)])
    # By impression too, so that each one's tiles stay side by side.
    state.tiles = tiles[np.lexsort((tiles["impression"], tiles["ts"]))].tobytes()
    for video_key in unpack_keys(activity.disliked).tolist():
        state.judge(video_key, disliked=True)
    for query in activity.queries:
        state.search(Search(user=handover.user, query=query))
    state.patch(User(user=handover.user, attrs=activity.attrs | state.attrs))
    state.impressions += activity.impressions
    state.watches += max(activity.watches - continued, 0)
    state.latest = max(state.latest, activity.latest)
    visitors = dict.fromkeys([*state.visitors, *activity.visitors, handover.visitor])
    state.visitors = [visitor for visitor in visitors if visitor != handover.user][-_VISITORS:]
