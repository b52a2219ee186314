"""Features from what was shown and what came of it. Only the ranker uses them. NaN stands for missing."""

import numpy as np

from models.arrays import Array, Floats, Ints, kernel
from models.table import View, enter, find, mix, new_slots
from streams.activity import CLICKED, DISLIKED, LIKED, PLAYED
from streams.catalog import ATTRS, CHANNEL, CONTENT, DURATION, TAGS, WORDS
from streams.effects import ENTITIES, OUTCOMES
from streams.features.interest import place, recency

_ENTITY_NAMES = ("surface", "video", "channel", "user", "user_surface", "video_surface")
RATES = (
    *(f"{entity}_{name}" for entity in _ENTITY_NAMES for name in ("click_effect", "seconds_effect", "certainty")),
    *(f"{outcome}_rate" for outcome in ("click", "seconds", "like", "dislike")),
)
MOOD = (
    "tiles_shown",
    "tile_recency",
    "last_clicked",
    "last_seconds",
    "click_surplus",
    "recent_click_surplus",
    "surface_click_surplus",
    "surface_tiles",
    "recent_seconds",
    "played_share",
    "visit_tiles",
    "visit_click_surplus",
    "likes",
    "dislikes",
)
_GROUPS = ("video", "length", "channel", "tags", "words", "attrs")
EXPOSURE = (
    *(f"{group}_{name}" for group in _GROUPS for name in ("shown", "click_surplus", "approval")),
    "video_ignored",
    "shown_recency",
)
REACTIONS = (*RATES, *MOOD, *EXPOSURE)

_RATES, _MOOD, _EXPOSURE = len(RATES), len(MOOD), len(EXPOSURE)
_VISIT_GAP = 1_800_000  # ms without an impression that end a visit
_SHOWN, _SURPLUS, _APPROVAL, _IGNORED, _RECENCY = range(5)


@kernel
def length_key(duration: float) -> int:
    """Videos within a factor of two in length share a key."""
    return mix(7, int(np.log2(1 + duration)))


@kernel
def rates(entities: Ints, effects: View) -> Floats:
    slots, floats = effects.slots, effects.floats
    out = np.zeros((len(entities), _RATES), np.float32)
    for i in range(len(entities)):
        for e in range(ENTITIES):
            row = find(slots, entities[i, e])
            if row >= 0:
                out[i, 3 * e] = floats[row, 0]
                out[i, 3 * e + 1] = floats[row, 1]
                out[i, 3 * e + 2] = floats[row, OUTCOMES]
                for o in range(OUTCOMES):
                    out[i, 3 * ENTITIES + o] += floats[row, o]
    return out


@kernel
def _surpluses(tiles: Array, effects: View) -> Floats:
    """Each tile's click less the chance that anybody would have clicked that video on that surface."""
    slots, floats = effects.slots, effects.floats
    surpluses = np.zeros(len(tiles), np.float32)
    for j in range(len(tiles)):
        logit = 0.0
        for key in (tiles[j]["surface"], tiles[j]["video"]):
            row = find(slots, key)
            if row >= 0:
                logit += floats[row, 0]
        surpluses[j] = (tiles[j]["flags"] & CLICKED) - 1 / (1 + np.exp(-logit))
    return surpluses


@kernel
def mood(tiles: Array, surpluses: Floats, impressions: int, surface: int, now: int) -> Floats:
    out = np.full((1, _MOOD), np.nan, np.float32)
    out[0, 0] = impressions
    if len(tiles) == 0:
        return out
    total = recent = same = same_count = seconds = weights = played = visit = visit_count = likes = dislikes = 0.0
    weight, later, in_visit = 1.0, now, True
    for j in range(len(tiles) - 1, -1, -1):
        tile = tiles[j]
        total += surpluses[j]
        recent += weight * surpluses[j]
        if tile["surface"] == surface:
            same += surpluses[j]
            same_count += 1
        if tile["seconds"] > 0:
            seconds += weight * np.log1p(tile["seconds"])
            played += 1
        weights += weight
        if j > 0 and tiles[j - 1]["impression"] != tile["impression"]:
            weight *= 0.8
        in_visit = in_visit and later - tile["ts"] < _VISIT_GAP
        later = tile["ts"]
        visit += in_visit * surpluses[j]
        visit_count += in_visit
        likes += tile["flags"] & LIKED != 0
        dislikes += tile["flags"] & DISLIKED != 0
    last = tiles[-1]
    out[0, 1] = recency(now - last["ts"])
    out[0, 2] = last["flags"] & CLICKED
    out[0, 3] = last["seconds"] if last["flags"] & PLAYED else 0
    out[0, 4] = total / (len(tiles) + 5)
    out[0, 5] = recent / (weights + 1)
    out[0, 6] = same / (same_count + 5)
    out[0, 7] = same_count
    out[0, 8] = seconds / weights
    out[0, 9] = played / len(tiles)
    out[0, 10] = visit_count
    out[0, 11] = visit / (visit_count + 2)
    out[0, 12] = likes / (len(tiles) + 5)
    out[0, 13] = dislikes / (len(tiles) + 5)
    return out


@kernel
def _tallies(tiles: Array, surpluses: Floats, now: int, catalog: View) -> tuple[Ints, Floats]:
    """The user's reactions by video, length, channel, tag, title word and attribute."""
    listed, content, durations = catalog.slots, catalog.ints, catalog.floats
    room = len(tiles) * (CONTENT + 2)
    slots, tallies, size = new_slots(room), np.zeros((room + 1, 5), np.float32), 0  # row -1 stays zero, for misses
    usual = 0.0
    for surplus in surpluses:
        usual += surplus / (len(tiles) + 5)
    for j in range(len(tiles)):
        video, flags = tiles[j]["video"], tiles[j]["flags"]
        row = find(listed, video)
        if row < 0:
            continue
        fresh, length = recency(now - tiles[j]["ts"]), length_key(durations[row, DURATION])
        for column in range(CONTENT + 2):
            key = content[row, column] if column < CONTENT else video if column == CONTENT else length
            if key != 0:
                at = enter(slots, key, size)
                size = max(size, at + 1)
                tallies[at, _SHOWN] += 1
                tallies[at, _SURPLUS] += surpluses[j] - usual
                tallies[at, _APPROVAL] += int(flags & LIKED != 0) - int(flags & DISLIKED != 0)
                tallies[at, _IGNORED] += not flags & CLICKED
                tallies[at, _RECENCY] = fresh
    return slots, tallies


@kernel
def exposure(videos: Ints, slots: Ints, tallies: Floats, catalog: View) -> Floats:
    listed, content, durations = catalog.slots, catalog.ints, catalog.floats
    out = np.zeros((len(videos), _EXPOSURE), np.float32)
    for i in range(len(videos)):
        row = find(listed, videos[i])
        if row < 0:
            continue
        own, length = find(slots, videos[i]), find(slots, length_key(durations[row, DURATION]))
        for column in range(-2, CONTENT):
            if column >= 0 and content[row, column] == 0:
                continue
            at = own if column == -2 else length if column == -1 else find(slots, content[row, column])
            if at >= 0:
                group = 2 + min(column, CHANNEL) + (column >= TAGS) + (column >= WORDS) + (column >= ATTRS)
                out[i, 3 * group] += tallies[at, _SHOWN]
                out[i, 3 * group + 1] += tallies[at, _SURPLUS] / (tallies[at, _SHOWN] + 4)
                out[i, 3 * group + 2] += tallies[at, _APPROVAL] / (tallies[at, _SHOWN] + 4)
        out[i, -2] = tallies[own, _IGNORED]
        out[i, -1] = tallies[own, _RECENCY]
    return out


@kernel
def with_reactions(
    interest: Floats,
    videos: Ints,
    entities: Ints,
    tiles: Array,
    impressions: int,
    surface: int,
    now: int,
    catalog: View,
    effects: View,
) -> Floats:
    """The interest features, followed by `REACTIONS`."""
    out = np.empty((len(videos), interest.shape[1] + _RATES + _MOOD + _EXPOSURE), np.float32)
    surpluses = _surpluses(tiles, effects)
    slots, tallies = _tallies(tiles, surpluses, now, catalog)
    at = place(out, np.int64(0), interest)  # type: ignore[arg-type]
    at = place(out, at, rates(entities, effects))
    at = place(out, at, mood(tiles, surpluses, impressions, surface, now))
    place(out, at, exposure(videos, slots, tallies, catalog))
    return out
