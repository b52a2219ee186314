"""The embedded service's learner and retrainer: each follows the log in a process of its own."""

import os
import signal
import threading
import time
from collections.abc import Callable

from serving.sources import gather
from streams.knowledge import Knowledge
from streams.learner import Learner
from streams.publishing import RankerPublisher, RetrievalVersions
from streams.records import Listing, Record
from streams.retrainer import Retrainer
from streams.retrieval import Retrieval
from streams.sqlite_store import SqliteStore
from watchnext.folder import DataFolder
from watchnext.settings import Settings
from watchnext.threads import use_one_thread

_POLL = 0.05  # seconds
_PUBLISH_EVERY = 0.5
_QUIET = 2  # seconds without records, after which a checkpoint holds nothing up


class _Reader:
    """A role's place in the log."""

    def __init__(self, store: SqliteStore, name: str, offset: int, put: Callable[[Listing], object]) -> None:
        self._store, self._name = store, name
        self.offset = store.read(offset)[0]
        if self.offset:  # the catalog is in no checkpoint, and its start has left the log
            for listing in store.listings():
                put(listing)

    def read(self) -> list[Record]:
        _, records = self._store.read(self.offset)
        self.offset += len(records)
        if not records:
            time.sleep(_POLL)
        return records

    def note(self, saved: bool) -> None:
        self._store.note_read(self._name, self.offset)
        if saved:
            self._store.note_saved(self._name, self.offset)


def run_learner(settings: Settings) -> None:
    use_one_thread()
    folder = DataFolder(settings.data)
    with folder.lock("learner"):
        knowledge = Knowledge(settings)
        learner = Learner(knowledge, gather)
        publisher = RankerPublisher(folder.models, learner)
        candidates = RetrievalVersions(folder.models, settings)
        reader = _Reader(folder.store(), "learner", publisher.offset, knowledge.put)
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        published = saved = reader.offset
        published_at = saved_at = busy_at = time.monotonic()
        reader.note(saved=True)
        last, saving_took = False, 0.0
        while not last:
            last = stopping.is_set()
            if retrieval := candidates.fetch():
                knowledge.use(retrieval)
            if records := reader.read():
                learner.consume(records)
                busy_at = time.monotonic()
            now = time.monotonic()
            quiet = now - busy_at >= _QUIET and now - saved_at >= 50 * saving_took
            overdue = now - saved_at >= settings.checkpoint_every.total_seconds()
            checkpoint = reader.offset > saved and (last or quiet or overdue)
            if checkpoint or (reader.offset > published and now - published_at >= _PUBLISH_EVERY):
                wrote = publisher.publish(reader.offset, checkpoint)
                reader.note(saved=wrote)
                published, published_at = reader.offset, time.monotonic()
                if wrote:
                    saved, saved_at, saving_took = published, published_at, published_at - now


def run_retrainer(settings: Settings) -> None:
    use_one_thread()
    os.nice(5)  # requests and the ranker come first
    folder = DataFolder(settings.data)
    with folder.lock("retrainer"):
        versions, store = RetrievalVersions(folder.models, settings), folder.store()
        retrainer = Retrainer(settings, versions.fetch() or Retrieval(settings))
        start = max(store.saved("retrainer"), versions.header.offset if versions.header else 0)
        reader = _Reader(store, "retrainer", start, retrainer.put)
        trained_at, noted, noted_at = time.monotonic(), -1, 0.0
        while True:
            retrainer.consume(reader.read())
            now = time.monotonic()
            if retrainer.due or (retrainer.stale and now - trained_at >= settings.retrain_every.total_seconds()):
                versions.publish(retrainer.retrain(), reader.offset)
                trained_at, noted = time.monotonic(), -1
            if noted != reader.offset and now - noted_at >= _PUBLISH_EVERY:
                reader.note(saved=not retrainer.holds_watches)
                noted, noted_at = reader.offset, now
