"""The latest records of the input topics, for `watchnext check`. It creates and changes nothing."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from streams.cluster.clients import TIMEOUT, consumer
from streams.cluster.config import ClusterConfig
from streams.cluster.topics import input_sources


def latest_records(config: ClusterConfig, most: int) -> Iterator[Any]:
    partitions = list(input_sources(config).values())
    if not partitions:
        return
    with closing(consumer(config)) as kafka:
        kafka.assign(partitions)
        starts, ends = kafka.beginning_offsets(partitions, TIMEOUT), kafka.end_offsets(partitions, TIMEOUT)
        # The same share of each, so that they cover about the same time.
        share = min(most / max(sum(ends[own] - starts[own] for own in partitions), 1), 1)
        for own in partitions:
            kafka.seek(own, ends[own] - round(share * (ends[own] - starts[own])))
        while any(kafka.position(own, TIMEOUT) < ends[own] for own in partitions):
            for own, records in kafka.poll(500).items():
                yield from (record for record in records if record.offset < ends[own])
