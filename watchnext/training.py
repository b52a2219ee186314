"""The learner's and the retrainer's loops, the same in the embedded service and in a cluster."""

import threading
import time
from collections.abc import Callable

from serving.sources import gather
from streams.feed import POLL, Feed, Place
from streams.knowledge import Knowledge
from streams.learner import Learner, Observer
from streams.publishing import RankerPublisher, RetrievalVersions
from streams.retrainer import Retrainer
from streams.retrieval import Retrieval
from watchnext.settings import Settings

_PUBLISH_EVERY = 0.5  # seconds
_QUIET = 2  # without records, after which a checkpoint holds nothing up


def learn(settings: Settings, feed: Feed, stopping: threading.Event, observer: Observer | None = None) -> None:
    """Until told to stop, which ends with a checkpoint, or until another learner has taken over."""
    knowledge = Knowledge(settings)
    learner = Learner(knowledge, gather, observer)
    publisher = RankerPublisher(settings.models_location, learner)
    candidates = RetrievalVersions(settings.models_location, settings)
    for listing in feed.open(publisher.place):
        knowledge.put(listing)
    feed.note(saved=True)
    saved = feed.place.offset
    published_at = saved_at = busy_at = fetched_at = 0.0
    last, saving_took, oldest = False, 0.0, 0
    while not last and feed.held():
        last = stopping.is_set()
        if time.monotonic() - fetched_at >= _PUBLISH_EVERY:
            fetched_at = time.monotonic()
            # Its similarity is a feature, which would give labels away if it had been trained on later watches.
            if retrieval := candidates.fetch(upto=feed.place.offset):
                knowledge.use(retrieval)
        if records := feed.read():
            learner.consume(records)
            busy_at, oldest = time.monotonic(), oldest or feed.written
        now, place = time.monotonic(), feed.place
        quiet = now - busy_at >= _QUIET and now - saved_at >= 50 * saving_took
        overdue = now - saved_at >= settings.checkpoint_every.total_seconds()
        checkpoint = place.offset > saved and (last or quiet or overdue)
        if (checkpoint or (oldest and now - published_at >= _PUBLISH_EVERY)) and feed.held():
            wrote = publisher.publish(place, checkpoint, oldest)
            feed.note(saved=wrote)
            published_at, oldest = time.monotonic(), 0
            if wrote:
                saved, saved_at, saving_took = place.offset, published_at, published_at - now


def retrain(settings: Settings, feed: Feed, stopping: threading.Event) -> None:
    """It saves nothing on the way out: the watches that it holds can be read again."""
    versions = RetrievalVersions(settings.models_location, settings)
    retrainer = Retrainer(settings, versions.fetch() or Retrieval(settings))
    for listing in feed.open(versions.header.place if versions.header else Place()):
        retrainer.put(listing)
    trained_at, noted, noted_at = time.monotonic(), -1, 0.0
    while not stopping.is_set() and feed.held():
        retrainer.consume(feed.read())
        now = time.monotonic()
        if retrainer.due or (retrainer.stale and now - trained_at >= settings.retrain_every.total_seconds()):
            retrieval = retrainer.retrain()
            # In a backfill it would outrun the learner, which could then use none of the versions that are kept.
            while feed.learned() < feed.place.offset:
                if stopping.wait(POLL) or not feed.held():
                    return
            if feed.held():
                versions.publish(retrieval, feed.place, retrainer.report())
            trained_at, noted = time.monotonic(), -1
        if noted != feed.place.offset and now - noted_at >= _PUBLISH_EVERY:
            feed.note(saved=not retrainer.holds_watches)
            noted, noted_at = feed.place.offset, now


ROLES: dict[str, Callable[[Settings, Feed, threading.Event], None]] = {"learner": learn, "retrainer": retrain}
