"""Runs the worker of one partition: rounds in, parcels out, and then one fenced commit."""

from collections.abc import Iterator

from streams.cluster.clients import MAX_MESSAGE, Message, Outlet
from streams.cluster.config import ClusterConfig
from streams.cluster.wire import Parcel, Round, encode
from streams.partition import Changes, Store
from streams.records import Record
from streams.worker import Worker

_PARCEL = 256  # records


class Owner:
    """What it gives depends on its partition alone, so a repeat after any failure gives the same."""

    def __init__(self, config: ClusterConfig, store: Store) -> None:
        self._store = store
        self.progress = store.progress()
        self._began = self.progress.offset
        self._outputs: list[Record] = []
        self._worker = Worker(config, store, self.progress, self._outputs)

    def touched(self, round_: Round) -> set[str]:
        """The users that this round needs and that aren't in memory."""
        until = max(round_.latest, self.progress.watermark + (round_.elapsed or 0))
        return {
            *(routed.event.user for routed in round_.events),
            *self._worker.due(until),
        } - self._worker.changed.keys()

    def apply(self, offset: int, round_: Round) -> list[Parcel]:
        progress, worker, outputs = self.progress, self._worker, self._outputs
        times: list[int] = []

        def stamp() -> None:
            times.extend([progress.watermark] * (len(outputs) - len(times)))

        outputs += round_.listings
        stamp()
        for source, at, latest, event in round_.events:
            if at >= progress.sources.get(source, 0):
                progress.sources[source] = at + 1
                progress.events += 1
                worker.observe(latest)
                stamp()
                worker.apply(event, round_.arrival)
                stamp()
        worker.observe(round_.latest)
        if round_.elapsed is not None:
            worker.tick(round_.elapsed, round_.arrival)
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

    def commit(self) -> None:
        self._store.commit(Changes(self._began, self.progress, self._worker.changed, {}, []))
        self._began = self.progress.offset
        self._worker.changed.clear()


def _messages(parcels: list[Parcel]) -> Iterator[bytes]:
    packed = encode(parcels)
    if len(packed) < MAX_MESSAGE // 2 or len(parcels) == 1:
        yield packed
    else:
        yield from _messages(parcels[: len(parcels) // 2])
        yield from _messages(parcels[len(parcels) // 2 :])


def send_parcels(outlet: Outlet, config: ClusterConfig, partition: int, parcels: list[Parcel]) -> None:
    """One message at a time: if an earlier one failed and a later one didn't, readers would pass over the gap."""
    for packed in _messages(parcels):
        outlet.deliver([Message(config.topic("records"), packed, partition=partition)])
