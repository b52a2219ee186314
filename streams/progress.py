"""A partition's clock and counts, which are committed together with its users."""

from enum import StrEnum

from msgspec import Struct, field

from streams.census import Census
from streams.outcomes import Totals


class Fate(StrEnum):
    JOINED = "joined"
    UNJOINED = "unjoined"
    LATE = "late"
    DUPLICATE = "duplicate"
    REJECTED = "rejected"
    IGNORED = "ignored"


class Progress(Struct):
    offset: int = 0  # inputs consumed
    latest: int = 0  # the time of the latest impression or watch
    watermark: int = 0  # that, plus idle time since
    latest_at_tick: int = 0
    open_joins: int = 0
    sources: dict[str, int] = field(default_factory=dict)  # the next offset in each Kafka input partition
    events: int = 0  # that a router has sent, or a worker has taken from it; the difference is lag
    records: int = 0  # that a worker has sent
    start: int = 0  # a replay has left the state up to here, so the input topics count from this time on
    notices: int = 0  # that a worker has sent to others
    census: Census = field(default_factory=Census)
    totals: Totals = field(default_factory=Totals)
    fates: dict[str, int] = field(default_factory=lambda: {fate.value: 0 for fate in Fate})
