"""A table of learned rows that admits a key only once it has been seen often enough."""

from collections.abc import Mapping

import numpy as np

from models.arrays import Array, Composite, Ints, Saved, kernel
from models.config import MOST_DAYS
from models.table import Table, View, find

_COUNTERS = 1 << 22


@kernel
def _count(
    view: View, stamps: Ints, changed: Array, counts: Array, keys: Ints, least: int, step: int
) -> tuple[Ints, int]:
    """Touch the keys that have rows and count the others. Returns those now frequent, and how many were counted."""
    slots = view.slots
    due = np.empty(len(keys), np.int64)
    found = counted = 0
    for key in keys:
        if key == 0:
            continue
        row = find(slots, key)
        if row >= 0:
            stamps[row] = step
            changed[row] = True
            continue
        counted += 1
        at = (key >> 32 ^ key) & (len(counts) - 1)
        counts[at] = min(counts[at] + 1, 255)
        if counts[at] >= least:
            due[found] = key
            found += 1
    return due[:found], counted


class FrequentRows(Composite):
    """Rare keys share a fixed array of counters, so one-off ids take no memory."""

    def __init__(self, width: int, capacity: int, min_count: int) -> None:
        self.table = Table(capacity, floats=width)
        self._min_count = min_count
        self._counts = np.zeros(_COUNTERS, np.uint8)
        self._tally = np.zeros(2, np.int64)  # steps; keys counted since the counters were halved
        self._days = np.zeros(MOST_DAYS, np.int64)  # the step at which each of the last days ended, latest first

    @property
    def step(self) -> int:
        return int(self._tally[0])

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"table": self.table}

    def training_parts(self) -> Mapping[str, Saved | Array]:
        return {"counts": self._counts, "tally": self._tally, "days": self._days}

    def observe(self, keys: Ints) -> Ints:
        """Note that `keys` are about to be trained. Returns the rows that this created."""
        table = self.table
        self._tally[0] += 1
        step = self.step
        due, counted = _count(
            table.view, table.stamps, table.changed, self._counts, keys.ravel(), self._min_count, step
        )
        self._tally[1] += counted
        if self._tally[1] > _COUNTERS // 2:  # or collisions would in the end admit everything
            self._counts >>= 1
            self._tally[1] = 0
        return table.admit(np.unique(due), step) if len(due) else due

    def age(self, lifetime: int) -> None:
        """A day of training has ended. Rows that weren't trained in the last `lifetime` such days go."""
        self._days[:] = self.step, *self._days[:-1]
        self.table.expire(int(self._days[lifetime]) + bool(self._days[lifetime]))
