"""kafka-python's clients, set up for delivery in order and without loss."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from streams.cluster.config import ClusterConfig
from streams.events import Event, as_json, subject

MAX_MESSAGE = 16 * 2**20  # of our own topics
TIMEOUT = 10_000  # ms


def options(config: ClusterConfig) -> dict[str, Any]:
    timing = {"bootstrap_timeout_ms": TIMEOUT // 2, "reconnect_backoff_max_ms": 1000}
    return {"bootstrap_servers": config.kafka, "client_id": config.namespace} | timing | config.security_options()


def consumer(config: ClusterConfig, most: int = 5000) -> KafkaConsumer:
    """It has no group: its offsets are stored with the state that they belong to."""
    return KafkaConsumer(
        **options(config),
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        fetch_max_wait_ms=100,
        max_poll_records=most,
    )


class Message(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None
    partition: int | None = None


class Outlet:
    """A producer that waits for acknowledgements, and starts afresh after a failure. Threads may share it."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._producer: KafkaProducer | None = None
        self._lock = threading.Lock()

    def deliver(self, messages: Iterable[Message]) -> None:
        """Raises KafkaError unless all are stored. Any of them may be stored even so."""
        producer = self._connected()
        try:
            for sent in [producer.send(*message) for message in messages]:
                sent.get(2 * TIMEOUT / 1000)
        except KafkaError:
            self.close()
            raise

    def submit(self, events: Iterable[Event]) -> None:
        """To the first input topic, keyed so that each user's or video's events keep their order."""
        topic = self._config.input_topics[0]
        self.deliver(Message(topic, as_json(e), subject(e).encode()) for e in events)

    def close(self) -> None:
        with self._lock:
            producer, self._producer = self._producer, None
        if producer:
            with suppress(KafkaError):
                producer.close(timeout=0)

    def _connected(self) -> KafkaProducer:
        with self._lock:
            self._producer = self._producer or KafkaProducer(
                **options(self._config),
                acks="all",
                enable_idempotence=True,
                max_in_flight_requests_per_connection=1,
                compression_type="lz4",
                batch_size=256 * 1024,
                max_request_size=MAX_MESSAGE,
                allow_auto_create_topics=False,
                max_block_ms=TIMEOUT // 2,
                request_timeout_ms=TIMEOUT // 2,
                delivery_timeout_ms=TIMEOUT,
            )
            return self._producer
