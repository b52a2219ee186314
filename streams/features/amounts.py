"""Attributes that are numbers, as the ranker's inputs. The first names that are seen each get a column for good."""

import numpy as np

from models.arrays import Array, Floats, Ints, kernel, step_kernel
from models.table import View, find
from streams.catalog import AMOUNT_NAMES, AMOUNT_VALUES
from streams.keys import AMOUNTS

AMOUNT_COLUMNS = tuple(f"{owner}_amount_{n}" for owner in ("video", "viewer") for n in range(AMOUNTS))


@step_kernel
def _column(columns: Ints, first: int, name: int, claim: bool) -> int:
    for column in range(first, first + AMOUNTS):
        if columns[column] == 0 and claim:
            columns[column] = name
        if columns[column] == name:
            return column
    return -1


@kernel
def amounts(videos: Ints, viewer: Array, catalog: View, columns: Ints, claim: bool) -> Floats:
    """NaN where missing. With `claim`, new names take the free columns."""
    out = np.full((len(videos), len(columns)), np.nan, np.float32)
    for amount in viewer:
        column = _column(columns, np.int64(AMOUNTS), amount["name"], claim)  # type: ignore[arg-type]
        if column >= 0:
            for i in range(len(videos)):
                out[i, column] = amount["value"]
    for i in range(len(videos)):
        row = find(catalog.slots, videos[i])
        for k in range(AMOUNTS):
            if row < 0 or catalog.ints[row, AMOUNT_NAMES + k] == 0:
                break
            column = _column(columns, np.int64(0), catalog.ints[row, AMOUNT_NAMES + k], claim)  # type: ignore[arg-type]
            if column >= 0:
                out[i, column] = catalog.floats[row, AMOUNT_VALUES + k]
    return out
