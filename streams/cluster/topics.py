"""Creates the topics, or checks the ones that exist."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaTimeoutError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from streams.cluster.clients import MAX_MESSAGE, options
from streams.cluster.config import ClusterConfig
from streams.durations import DAY
from streams.errors import Refusal

_LOG = {"cleanup.policy": "delete", "retention.ms": str(7 * DAY)}
_OWN = {"max.message.bytes": str(MAX_MESSAGE)}
_CONFIGS = {
    "routed": _LOG | _OWN,
    "records": _LOG | _OWN | {"retention.ms": str(3 * DAY)},
    "catalog": _OWN | {"cleanup.policy": "compact"},
    "rejected": _LOG | _OWN,
}
CLUSTER_TOPICS = tuple(_CONFIGS)


def _described(admin: KafkaAdminClient, topics: list[str]) -> dict[str, Any]:
    """Those that exist."""
    described = admin.describe_topics(topics)
    for topic in described:
        if topic["error_code"] not in (0, UnknownTopicOrPartitionError.errno):
            raise for_code(topic["error_code"])(topic["name"])
    return {topic["name"]: topic for topic in described if topic["partitions"]}


def _check(name: str, wanted: dict[str, str], actual: dict[str, str], own: bool) -> None:
    if own and actual["cleanup.policy"] != wanted["cleanup.policy"]:
        raise Refusal(
            f"topic {name} has cleanup.policy={actual['cleanup.policy']}, and needs {wanted['cleanup.policy']}"
        )
    if own and int(actual["max.message.bytes"]) < MAX_MESSAGE:
        raise Refusal(f"topic {name} has max.message.bytes={actual['max.message.bytes']}, and needs {MAX_MESSAGE}")
    if "retention.ms" in wanted and ("compact" in actual["cleanup.policy"] or 0 <= int(actual["retention.ms"]) < DAY):
        logging.getLogger("watchnext").warning(
            "Topic %s is compacted or keeps less than a day, so an outage could lose its events.", name
        )


def ensure_topics(config: ClusterConfig, own: Iterable[str]) -> None:
    """The input topics, and these of our own."""
    wanted = dict.fromkeys(config.input_topics, _LOG) | {config.topic(name): _CONFIGS[name] for name in own}
    single = {config.topic("catalog"), config.topic("rejected")}
    with closing(KafkaAdminClient(**options(config))) as admin:
        if missing := wanted.keys() - _described(admin, list(wanted)).keys():
            copies = min(len(admin.describe_cluster()["brokers"]), 3)
            new = {
                name: {
                    "num_partitions": 1 if name in single else config.partitions,
                    "replication_factor": copies,
                    "configs": wanted[name] | {"min.insync.replicas": str(max(copies - 1, 1))},
                }
                for name in missing
            }
            for result in admin.create_topics(new, raise_errors=False)["topics"]:
                if result["error_code"] not in (0, TopicAlreadyExistsError.errno):  # another role may have been first
                    raise Refusal(f"can't create topic {result['name']}: {result['error_message']}")
        for _ in range(100):
            if len(described := _described(admin, list(wanted))) == len(wanted):
                break
            time.sleep(0.1)
        else:
            raise KafkaTimeoutError("the new topics have not appeared")
        configs = admin.describe_configs([ConfigResource("topic", name) for name in wanted], config_filter="all")[
            "topic"
        ]
    for name in wanted:
        ours = name not in config.input_topics
        # Other people's topics may be readable without their settings being so.
        if actual := {key: entry["value"] for key, entry in configs.get(name, {}).items()}:
            _check(name, wanted[name], actual, ours)
        count, needed = len(described[name]["partitions"]), 1 if name in single else config.partitions
        if ours and name != config.topic("rejected") and count != needed:
            raise Refusal(f"topic {name} has {count} partitions, and needs {needed}; see the `partitions` setting")


def input_sources(config: ClusterConfig) -> dict[str, TopicPartition]:
    """By a name that holds the topic's id, so that a topic made again is read from its start."""
    with closing(KafkaAdminClient(**options(config))) as admin:
        described = _described(admin, config.input_topics)
    return {
        f"{topic.get('topic_id') or name}:{number}": TopicPartition(name, number)
        for name, topic in described.items()
        for number in range(len(topic["partitions"]))
    }
