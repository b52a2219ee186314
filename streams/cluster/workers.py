"""One process's share of the partitions, and the router if partition 0 is among them."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from kafka.errors import KafkaError
from prometheus_client import Counter, Gauge, Histogram
from redis import RedisError

from streams.cluster.clients import Outlet
from streams.cluster.config import ClusterConfig
from streams.cluster.owner import Owner
from streams.cluster.redis_store import RedisStore, connect
from streams.cluster.router import Router
from streams.cluster.wire import Parcel, Round, decode
from streams.partition import StaleOffset

_COMMIT_RECORDS = 2000
_PAUSE = 0.5  # seconds, after a failure

_log = logging.getLogger("watchnext")
_OWNED = Gauge("watchnext_worker_partitions", "Partitions that this worker owns")
_ROUTING = Gauge("watchnext_worker_routing", "1 if the router runs in this worker")
_EVENTS = Counter("watchnext_worker_events", "Events that this worker has committed")
_COMMITS = Histogram("watchnext_worker_commit_seconds", "Time to send a batch's records and commit its state")
_RELOADS = Counter("watchnext_worker_reloads", "Batches given up, to be done again from the stored state", ["cause"])
_CAUSES = {StaleOffset: "fenced", RedisError: "redis", KafkaError: "kafka"}
_PASSING = tuple(_CAUSES)
for _cause in _CAUSES.values():
    _RELOADS.labels(_cause)


def _note_failure(what: str, error: Exception) -> None:
    _RELOADS.labels(next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind))).inc()
    _log.warning("%s starts again from its stored state: %s", what, error)
    if not isinstance(error, StaleOffset):
        time.sleep(_PAUSE)


class Workers:
    def __init__(self, config: ClusterConfig) -> None:
        self._config, self._redis, self._outlet = config, connect(config), Outlet(config)
        self._owners: dict[int, tuple[Owner, RedisStore]] = {}
        self._routing = threading.Event()

    def assigned(self, partitions: set[int]) -> None:
        self._owners = {number: owner for number, owner in self._owners.items() if number in partitions}
        (self._routing.set if 0 in partitions else self._routing.clear)()
        _OWNED.set(len(partitions))
        _ROUTING.set(0 in partitions)

    def route(self, stopping: threading.Event) -> None:
        """For a thread of its own."""
        outlet = Outlet(self._config)
        while not stopping.is_set():
            if not self._routing.wait(0.2):
                continue
            try:
                with closing(Router(self._config, self._redis, outlet)) as router:
                    while self._routing.is_set() and not stopping.is_set():
                        router.step()
            except _PASSING as error:
                _note_failure("The router", error)
        outlet.close()

    def handle(self, partition: int, messages: Sequence[Any], earliest: Callable[[], int]) -> int | None:
        """Returns the offset to read from, unless that is the one after these messages.

        The stored offset alone decides what is next, so it doesn't matter where a rebalance has left the consumer.
        """
        try:
            if partition not in self._owners:
                store = RedisStore(self._redis, self._config, partition)
                self._owners[partition] = Owner(self._config, store, partition), store
            owner, store = self._owners[partition]
            first, expected = messages[0].offset, owner.progress.offset
            if first > expected:
                if earliest() < first:
                    return max(expected, earliest())
                _log.error("%d rounds of partition %d expired before they were read", first - expected, partition)
            if messages[-1].offset + 1 < expected:
                return expected
            self._work(owner, store, [message for message in messages if message.offset >= expected])
        except _PASSING as error:
            self._owners.pop(partition, None)
            _note_failure(f"Partition {partition}", error)
            return int(messages[0].offset)
        return None

    def close(self) -> None:
        self._outlet.close()

    def _work(self, owner: Owner, store: RedisStore, messages: list[Any]) -> None:
        parcels: list[Parcel] = []
        events, records = owner.progress.events, owner.progress.records
        for message in messages:
            round_ = decode(message.value, Round)
            store.prefetch(users=owner.touched(round_))
            parcels += owner.apply(message.offset, round_)
            if message is messages[-1] or owner.progress.records - records >= _COMMIT_RECORDS:
                with _COMMITS.time():
                    owner.send(self._outlet, parcels)
                    owner.commit()
                _EVENTS.inc(owner.progress.events - events)
                parcels, events, records = [], owner.progress.events, owner.progress.records
