"""Runs the worker of one partition: rounds in, parcels out, and then one fenced commit."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from streams.cluster.clients import MAX_MESSAGE, Message, Outlet
from streams.cluster.config import ClusterConfig
from streams.cluster.wire import Parcel, Round, Routed, encode, partition_of
from streams.events import subject
from streams.identity import Notice
from streams.partition import Changes, Store
from streams.records import Record
from streams.worker import Worker

_PARCEL = 256  # records


class Owner:
    """What it gives depends on its partition alone, so a repeat after any failure gives the same."""

    def __init__(self, config: ClusterConfig, store: Store, partition: int) -> None:
        self._config, self._store, self._partition = config, store, partition
        self._notices: list[Routed] = []
        self._arrival = 0
        self.progress = store.progress()
        self._began = self.progress.offset
        self._outputs: list[Record] = []
        self._worker = Worker(config, store, self.progress, self._outputs, config.partitions)

    def touched(self, round_: Round) -> set[str]:
        """The users that this round needs and that aren't in memory."""
        until = max(round_.latest, self.progress.watermark + (round_.elapsed or 0))
        return {
            *(event.user if isinstance(event, Notice) else subject(event) for *_, event in round_.events),
            *self._worker.join.due(until),
        } - self._worker.roster.changed.keys()

    def apply(self, offset: int, round_: Round) -> list[Parcel]:
        progress, worker, outputs = self.progress, self._worker, self._outputs
        times: list[int] = []
        self._arrival = round_.arrival

        def stamp() -> None:
            while len(times) < len(outputs):
                times.append(progress.watermark)

        outputs += round_.listings
        stamp()
        for source, at, latest, event in round_.events:
            if at >= progress.sources.get(source, 0):
                progress.sources[source] = at + 1
                progress.events += 1
                worker.observe(latest)
                stamp()
                if isinstance(event, Notice):
                    worker.receive(event, round_.arrival)
                else:
                    worker.apply(event, round_.arrival)
                stamp()
        for notice in worker.notices:
            # Numbered, as a source's events are, so that a repeat is dropped in the same way.
            self._notices.append(Routed(f"worker {self._partition}", progress.notices, 0, notice))
            progress.notices += 1
        worker.notices.clear()
        worker.observe(round_.latest)
        if round_.elapsed is not None:
            worker.tick(round_.elapsed, round_.arrival)
        worker.roster.sweep(round_.arrival, idle=round_.elapsed is not None)
        stamp()

        parcels: list[Parcel] = []
        for start in range(0, max(len(outputs), 1), _PARCEL):
            stop = start + _PARCEL
            frontier = times[stop] if stop < len(times) else progress.watermark
            parcels.append(
                Parcel(
                    (offset, len(parcels)), progress.records + start, times[start:stop], outputs[start:stop], frontier
                )
            )
        progress.records += len(outputs)
        progress.offset = offset + 1
        outputs.clear()
        return parcels

    def send(self, outlet: Outlet, parcels: list[Parcel]) -> None:
        """One message at a time: if an earlier one failed and a later one didn't, readers would pass over the gap."""
        config, by_partition = self._config, defaultdict(list)
        for routed in self._notices:
            by_partition[partition_of(routed.event.user, config.partitions)].append(routed)
        for partition, notices in by_partition.items():
            for packed in _messages(notices, lambda some: Round(some, [], self._arrival, 0, None)):
                outlet.deliver([Message(config.topic("routed"), packed, partition=partition)])
        for packed in _messages(parcels, list):
            outlet.deliver([Message(config.topic("records"), packed, partition=self._partition)])

    def commit(self) -> None:
        roster = self._worker.roster
        self._store.commit(Changes(self._began, self.progress, roster.changed, {}, [], roster.tombstones))
        self._began = self.progress.offset
        roster.clear()
        self._notices.clear()


def _messages(items: list[Any], wrap: Callable[[list[Any]], object]) -> Iterator[bytes]:
    packed = encode(wrap(items))
    if len(packed) < MAX_MESSAGE // 2 or len(items) == 1:
        yield packed
    else:
        yield from _messages(items[: len(items) // 2], wrap)
        yield from _messages(items[len(items) // 2 :], wrap)
