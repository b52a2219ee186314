"""How soon a watch changes that user's list, and how soon a new video is in one, through HTTP on a busy service.

Run it from the repository's root: ./run python -m benchmarks.freshness
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import httpx
import numpy as np

from streams.events import wall_clock
from tests.servers import Service, until
from watchnext.simulator import DAY, World

PROBES = 300
LIST = 200  # videos, among which an upload must be
VISITS_PER_SECOND = 20


def traffic(url, world, stop, models):
    """Other viewers, who keep the learner training and the index being swapped. A failed request ends the run."""
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        while not stop.wait(1 / VISITS_PER_SECOND):
            visit = world.arrive(wall_clock())
            reply = client.get("/v1/recommendations", params={"user": visit.user}).raise_for_status().json()
            models.add(reply["model"].split(".")[-1])
            world.show(
                visit, [video["video"] for video in reply["videos"] if world.knows(video["video"])] or ["video-0"]
            )
            if events := world.due(np.inf):
                client.post("/v1/events", json=events).raise_for_status()


def timed(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def watch_to_list(service, number):
    user = f"viewer-{number}"
    first = service.videos(user)[0]

    def act():
        service.post({"type": "watch", "user": user, "video": first})
        until(lambda: first not in service.videos(user), pause=0.001)

    return timed(act)


def upload_to_list(service, number):
    """The list is a new user's who has just searched for the new video's subject. No filter is used."""
    user, video, subject = f"searcher-{number}", f"upload-{number}", f"subject{number}"
    service.post({"type": "search", "user": user, "query": subject})

    def act():
        service.post({"type": "video", "video": video, "title": subject, "tags": [subject], "published": wall_clock()})
        until(lambda: video in service.videos(user, n=LIST), pause=0.001)

    return timed(act)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=20_000)
    videos = parser.parse_args().videos
    now = wall_clock()
    world = World(0, now - DAY, users=2000, videos=videos)
    history = list(world.log(5000, now - DAY, now - 3_600_000))
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder), WATCHNEXT_RETRAIN_EVERY="10s") as service:
        service.start("--join-window", "2s")
        for start in range(0, len(history), 2000):
            service.post(*history[start : start + 2000])
        service.settle(600)
        stop, indexes = threading.Event(), set()
        others = threading.Thread(target=traffic, args=(service.url, world, stop, indexes))
        others.start()
        times = {"watch to changed list": [], "upload to first list": [], "one list of 10": []}
        try:
            for number in range(PROBES):
                times["watch to changed list"].append(watch_to_list(service, number))
                times["upload to first list"].append(upload_to_list(service, number))
                times["one list of 10"].append(timed(lambda number=number: service.videos(f"viewer-{number + PROBES}")))
                time.sleep(0.15)
            assert others.is_alive()
        finally:
            stop.set()
            others.join()
    print(f"{videos:,} simulated videos, {PROBES} probes each, {len(indexes) - 1} index swaps, no failed request")
    for name, values in times.items():
        print(f"{name:24} p50 {np.percentile(values, 50):7.1f} ms   p99 {np.percentile(values, 99):7.1f} ms")


if __name__ == "__main__":
    main()
