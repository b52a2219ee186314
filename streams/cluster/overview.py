"""How far each stage of a cluster is. Read from Redis and Kafka, so it holds also for a stage that is down."""

import threading
import time
from typing import Any, NamedTuple

from kafka.errors import KafkaError

from streams.cluster.clients import consumer
from streams.cluster.config import ClusterConfig
from streams.cluster.lease import lease_key
from streams.cluster.redis_store import ROUTER, as_progress, state_key
from streams.cluster.topics import input_sources
from streams.progress import Fate, Progress
from streams.records import READERS


class Overview(NamedTuple):
    router: Progress
    workers: list[Progress]
    read: dict[str, int]
    absent: dict[str, bool]

    @property
    def records(self) -> int:
        return sum(worker.records for worker in self.workers)

    def lags(self, ends: dict[str, int] | None) -> dict[str, int]:
        lags = {"worker": self.router.events - sum(worker.events - worker.notices for worker in self.workers)}
        lags |= {role: self.records - self.read.get(role, 0) for role in READERS}
        return lags | ({} if ends is None else {"router": input_lag(ends, self.router)})


def input_lag(ends: dict[str, int], progress: Progress) -> int:
    return sum(max(end - progress.sources.get(source, 0), 0) for source, end in ends.items())


def count_rejected(redis: Any, config: ClusterConfig, count: int) -> None:
    """Events that an API has turned away never reach the router."""
    redis.incrby(config.redis_key("rejected"), count)


def read_overview(redis: Any, config: ClusterConfig) -> Overview:
    asked = redis.pipeline()
    asked.get(config.redis_key("rejected")).hgetall(config.redis_key("read"))
    asked.mget([lease_key(config, role) for role in READERS])
    for name in (ROUTER, *range(config.partitions)):
        asked.hget(state_key(config, name), "progress")
    rejected, read, leases, *packed = asked.execute()
    router, *workers = map(as_progress, packed)
    router.fates[Fate.REJECTED] += int(rejected or 0)
    absent = {role: lease is None for role, lease in zip(READERS, leases, strict=True)}
    return Overview(router, workers, {role.decode(): int(offset) for role, offset in read.items()}, absent)


class InputEnds:
    """The end offset of each input partition. Threads may share it."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config, self._lock = config, threading.Lock()
        self._consumer: Any = None
        self._sources: dict[str, Any] = {}
        self._looked_at = 0.0

    def read(self) -> dict[str, int] | None:
        """None if Kafka doesn't answer."""
        if not self._lock.acquire(timeout=2):
            return None
        try:
            if not self._sources or time.monotonic() - self._looked_at > 30:
                self._sources, self._looked_at = input_sources(self._config), time.monotonic()
            self._consumer = self._consumer or consumer(self._config)
            ends = self._consumer.end_offsets(list(self._sources.values()), 2000)
            return {source: ends[partition] for source, partition in self._sources.items()}
        except KafkaError:
            return None
        finally:
            self._lock.release()
