"""Data that each format left, which every later version must open whole.

A cluster's fixture is its Redis keys and its internal topics. It has no models, so they are learned from `records`.
"""

import lzma
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack

from streams.cluster.clients import Message, Outlet
from streams.cluster.redis_store import connect
from streams.cluster.topics import CLUSTER_TOPICS, ensure_topics
from tests.logs import watch
from tests.servers import until
from tests.test_bad_days import visit

FIXTURES = Path(__file__).parent / "stored"
TINY = {"WATCHNEXT_RANKER": '{"shared_widths": [4], "dimensions": 2}', "WATCHNEXT_CANDIDATES": '{"dimensions": 4}'}


def check(api):
    """Each fixture had 100 visits, a sign-in, a hidden video and a forgotten user."""
    held = api.get("/v1/users/u1")
    assert (held["history"], held["titles"], held["visitors"], held["impressions"]) == (["a"], {"a": "A"}, ["guest"], 4)
    api.post(watch("a", 0, user="gone"), *visit(100, 200))
    api.settle()
    until(lambda: api.metrics()["watchnext_examples_trained_total"] == 202)  # a part batch waits for a tick
    assert (api.videos("u1"), api.client.get("/v1/users/gone").status_code) == (["b"], 404)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_data_folder_of_each_format_opens_whole(fixture, service):
    with tarfile.open(fixture) as archive:
        archive.extractall(service.data, filter="data")
    check(service.start("--join-window", "1s", WATCHNEXT_USER_LIFETIME="99999d", **TINY))


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.msgpack.xz")), ids=lambda path: path.name)
def test_a_cluster_of_each_format_goes_on_whole(fixture, cluster):
    cluster.settings |= {"user_lifetime": "99999d"}
    config, redis, stored = (
        cluster.config,
        connect(cluster.config),
        msgpack.decode(lzma.decompress(fixture.read_bytes())),
    )
    for command, key, *arguments in stored["redis"]:
        redis.execute_command(command, config.redis_key(key), *arguments)
    ensure_topics(config, CLUSTER_TOPICS)
    with closing(Outlet(config)) as outlet:
        outlet.deliver(Message(config.topic(name), value, key, None, at) for name, at, key, value in stored["topics"])
    check(cluster.start("worker", "learner", "retrainer"))
