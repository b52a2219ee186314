"""The feed of a cluster's learner or retrainer."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kafka import TopicPartition
from redis import RedisError

from streams.cluster.clients import consumer
from streams.cluster.config import ClusterConfig
from streams.cluster.lease import Lease
from streams.cluster.parcels import Parcels
from streams.cluster.redis_store import ROUTER, RedisStore
from streams.cluster.wire import Parcel, decode
from streams.errors import StoredDataError
from streams.feed import POLL, Place
from streams.partition import TICK
from streams.records import Listing, Record, Tick

_QUEUED = 2000  # records of one partition, before it is paused


class KafkaFeed:
    def __init__(self, config: ClusterConfig, redis: Any, role: str, lease: Lease) -> None:
        self._config, self._redis, self._role = config, redis, role
        self.held = lease.held
        self.written = 0
        self._consumer = consumer(config, most=8 * config.partitions)
        self._partitions = [TopicPartition(config.topic("records"), number) for number in range(config.partitions)]
        self._parcels = Parcels(Place(), config.partitions)
        self._tick_at: float | None = time.monotonic()

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def open(self, place: Place) -> Iterable[Listing]:
        ends = self._consumer.end_offsets(self._partitions)
        fits = len(place.cursors) == len(ends) and all(
            c.message <= ends[tp] for c, tp in zip(place.cursors, self._partitions, strict=True)
        )
        if place.offset and not fits:
            raise StoredDataError(
                "the stored models were learned from other topics; give this cluster its own `models`"
            )
        self._parcels = Parcels(place, len(self._partitions))
        self._consumer.assign(self._partitions)
        self._consumer.resume(*self._partitions)
        for partition, cursor in zip(self._partitions, self.place.cursors, strict=True):
            self._consumer.seek(partition, cursor.message)
        whole = not place.offset and not any(self._consumer.beginning_offsets(self._partitions).values())
        router = RedisStore(self._redis, self._config, ROUTER)
        return () if whole and not router.progress().start else router.listings()

    @property
    def place(self) -> Place:
        return self._parcels.place

    def read(self) -> list[Record]:
        for partition, messages in self._consumer.poll(1000 * POLL).items():
            for message in messages:
                self._parcels.add(
                    partition.partition, message.offset, message.timestamp, decode(message.value, list[Parcel])
                )
        records = self._parcels.take()
        for partition in self._partitions:
            full = self._parcels.queued(partition.partition) > _QUEUED
            (self._consumer.pause if full else self._consumer.resume)(partition)
        if records:
            self.written, self._tick_at = self._parcels.written, self._tick_at or time.monotonic() + TICK
        if self._tick_at and time.monotonic() >= self._tick_at:
            self._tick_at = None
            records.append(Tick())
        return records

    def learned(self) -> int:
        return int(self._redis.hget(self._config.redis_key("read"), "learner") or 0)

    def note(self, needed: int | None = None) -> None:
        with suppress(RedisError):  # the next note makes up for it
            self._redis.hset(self._config.redis_key("read"), self._role, self.place.offset)
