"""Which videos a list may hold."""

import numpy as np

from models.arrays import Array, Ints, kernel
from models.table import View, enter, find, new_slots
from streams.activity import VIEWINGS
from streams.catalog import DURATION
from streams.knowledge import Knowledge


@kernel
def _unseen(keys: Ints, viewings: Array, excluded: Ints, share: float, catalog: View) -> Ints:
    listed, durations = catalog.slots, catalog.floats
    taken = new_slots(len(keys) + len(viewings) + len(excluded))
    size = 0
    for key in excluded:
        size += key != 0 and enter(taken, key, size) == size
    for viewing in viewings:
        row = find(listed, viewing["video"])
        length = durations[row, DURATION] if row >= 0 else 0
        if np.isnan(viewing["seconds"]) or max(viewing["seconds"], viewing["earlier"]) >= share * length:
            size += enter(taken, viewing["video"], size) == size
    kept, count = np.empty(len(keys), np.int64), 0
    for key in keys:
        if enter(taken, key, size) == size:
            size += 1
            kept[count] = key
            count += 1
    return kept[:count]


def allowed(knowledge: Knowledge, keys: Ints, viewings: bytes, excluded: Ints, today: int) -> Ints:
    """The distinct videos that can be shown, aren't excluded and haven't been watched, in their order.

    Watched means the set share of the video's length, or any viewing where the length or the seconds are unknown.
    """
    catalog, share = knowledge.catalog, knowledge.config.watched_share
    return _unseen(keys[catalog.showable(keys, today)], VIEWINGS.array(viewings), excluded, share, catalog.table.view)
