"""Reads a table's cells, with errors that name the column."""

import math

from streams.events import InvalidEvent


def number(text: str, column: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InvalidEvent(f"`{column}` must be a number, not {text[:60]!r}")
    return value


def flag(text: str, column: str) -> bool:
    value = number(text, column)
    if value not in (0, 1):
        raise InvalidEvent(f"`{column}` must be 0 or 1, not {text[:60]!r}")
    return value == 1


def attribute(text: str) -> str | float | None:
    """A number if it reads as one."""
    try:
        return number(text, "")
    except InvalidEvent:
        return text or None
