"""Reads the input topics as one stream of valid events in time order."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from streams.cluster.clients import TIMEOUT, Message, consumer
from streams.cluster.config import ClusterConfig
from streams.cluster.decoding import Decoding
from streams.cluster.merge import SILENCE, Arrived, Merge, Source
from streams.cluster.topics import input_sources
from streams.durations import milliseconds
from streams.events import MAX_AHEAD, TIMING, InvalidEvent, User, Video, wall_clock
from streams.progress import Progress

_ROUND_EVENTS, _ROUND_BYTES = 2000, 2 * 2**20
_UNDATED = Video, User
_QUEUED = 5000  # per partition, before it is paused
_LOOK_FOR_PARTITIONS = 30_000  # ms


class Taken(NamedTuple):
    events: list[Arrived]
    letters: list[Message]  # for the dead-letter topic
    ignored: int
    positions: dict[str, int]  # where to go on once these are stored
    arrival: int
    drained: bool  # nothing more is waiting


class Inputs:
    """Producers are other people's, so nothing here relies on keys or on which partition an event is in."""

    def __init__(self, config: ClusterConfig, progress: Progress) -> None:
        self._config, self._positions, self._start = config, dict(progress.sources), progress.start
        self._decoding = Decoding(config)
        self._consumer = consumer(config)
        self._partitions: dict[str, Any] = {}
        self._sources: dict[str, Source] = {}
        self._read: dict[str, int] = {}
        self._merge = Merge([], 0)
        self._looked_at = 0
        self._more = False

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def take(self, wait: int) -> Taken:
        if wall_clock() - self._looked_at > _LOOK_FOR_PARTITIONS:
            self._assign()
        self._fetch(0 if self._more else wait)
        now = wall_clock()
        released = self._merge.release(now, _ROUND_EVENTS, _ROUND_BYTES)
        self._more = bool(released) and any(source.queue for source in self._sources.values())
        for name, source in self._sources.items():
            self._positions[name] = source.queue[0].offset if source.queue else self._read[name]
        letters = [self._letter(arrived) for arrived in released if arrived.problem]
        drained = all(source.caught_up and not source.queue for source in self._sources.values())
        selected = [arrived for arrived in released if arrived.events]
        return Taken(
            selected, letters, len(released) - len(selected) - len(letters), dict(self._positions), now, drained
        )

    def _assign(self) -> None:
        """Starts from the released positions whenever the partitions have changed."""
        partitions = input_sources(self._config)
        self._looked_at = wall_clock()
        if partitions == self._partitions:
            return
        self._partitions, self._sources = partitions, {name: Source() for name in partitions}
        self._merge = Merge(list(self._sources.values()), milliseconds(self._config.join_window) // 2 + SILENCE)
        self._consumer.assign(list(partitions.values()))
        starts = self._consumer.beginning_offsets(list(partitions.values()), TIMEOUT)
        new = [partition for name, partition in partitions.items() if name not in self._positions]
        firsts = starts | (self._after_replay(new) if self._start and new else {})
        for name, partition in partitions.items():
            position = self._positions.get(name, firsts[partition])
            if position < starts[partition]:
                logging.getLogger("watchnext").error(
                    "%d events expired unread in %s", starts[partition] - position, partition
                )
            self._read[name] = max(position, starts[partition])
            self._consumer.seek(partition, self._read[name])

    def _after_replay(self, partitions: list[Any]) -> dict[Any, int]:
        """An event may be dated ahead of its record, so reading begins a little before the replay's end."""
        ends = self._consumer.end_offsets(partitions, TIMEOUT)
        found = self._consumer.offsets_for_times(dict.fromkeys(partitions, max(self._start - MAX_AHEAD, 0)), TIMEOUT)
        return {own: found[own].offset if found[own] else ends[own] for own in partitions}

    def _fetch(self, wait: int) -> None:
        kafka = self._consumer
        fetched, now = kafka.poll(wait), wall_clock()
        for name, partition in self._partitions.items():
            source = self._sources[name]
            for record in fetched.get(partition, ()):
                if record.offset < self._read[name]:
                    self._looked_at = 0  # perhaps a new topic of the same name
                    break
                self._merge.add(source, self._arrived(name, record, now), now)
                self._read[name] = record.offset + 1
            end = kafka.highwater(partition)
            source.caught_up = end is not None and self._read[name] >= end
            (kafka.pause if len(source.queue) >= _QUEUED else kafka.resume)(partition)
        behind = {name: self._partitions[name] for name, s in self._sources.items() if not s.caught_up and not s.queue}
        if behind and not fetched:
            self._settle(behind)

    def _settle(self, behind: Mapping[str, Any]) -> None:
        """A transaction's markers, and one that is still open, lie before the high-water mark but give no events."""
        ends = self._consumer.end_offsets(list(behind.values()), TIMEOUT)
        for name, partition in behind.items():
            self._read[name] = max(self._read[name], self._consumer.position(partition, TIMEOUT) or 0)
            self._sources[name].caught_up = self._read[name] >= ends[partition]

    def _arrived(self, source: str, record: Any, now: int) -> Arrived:
        value = record.value or b""
        try:
            events = self._decoding.events(record.topic, value, now)
        except InvalidEvent as error:
            return Arrived(0, source, record.offset, len(value), (), False, (record.key, record.value, str(error)))
        kept, times, timing = [], [], False
        for event in events:
            dated = not isinstance(event, _UNDATED)  # those are often dated today, in front of the history
            if dated and event.ts is None:  # it arrived when it reached Kafka, however long we took
                event.ts = record.timestamp if 0 < (record.timestamp or 0) < now else now
            if event.ts is None or event.ts >= self._start:
                kept.append(event)
                times += [min(event.ts or 0, now)] * dated
                timing |= isinstance(event, TIMING)
        ts = min(times) if times else 0
        return Arrived(ts, source, record.offset, len(value), kept, timing and ts > 0)

    def _letter(self, arrived: Arrived) -> Message:
        assert arrived.problem is not None
        (key, value, reason), partition = arrived.problem, self._partitions[arrived.source]
        about = {"reason": reason, "topic": partition.topic, "partition": partition.partition, "offset": arrived.offset}
        headers = [(name, str(text).encode()) for name, text in about.items()]
        return Message(self._config.topic("rejected"), (value or b"")[: 2**20], key and key[:4096], headers)
