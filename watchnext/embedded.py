"""The embedded driver's backend: the worker and the served models, in the API's process."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from serving.backend import Status, Unavailable
from serving.recommender import Recommender
from streams.events import Event, wall_clock
from streams.knowledge import Knowledge
from streams.partition import Partition
from streams.publishing import RankerFollower, RetrievalVersions
from streams.records import Listing
from streams.users import UserState
from watchnext.folder import DataFolder
from watchnext.settings import Settings

_TICK = 0.5  # seconds
_FOLLOW_EVERY = 0.1
_SLICE = 100  # events or listings between two turns of the event loop

_log = logging.getLogger("watchnext")


class _Batch(NamedTuple):
    events: list[Event]
    arrival: int
    rejected: int
    durable: asyncio.Future[None]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise Unavailable(f"the data folder can't be read: {error}") from error


class Embedded:
    """Events are applied and committed before they are acknowledged, so the next request already reflects them."""

    def __init__(self, settings: Settings) -> None:
        folder = DataFolder(settings.data)
        self._settings, self._started = settings, wall_clock()
        self._writer, self._reader = folder.store(), folder.store()
        self._partition: Partition | None = Partition(settings, self._writer)
        self._watermark = self._partition.progress.watermark
        self._batches: list[_Batch] = []
        self._wake = asyncio.Event()
        self._ticked_at = time.monotonic()

        self._knowledge = Knowledge(settings)
        self.recommender = Recommender(self._knowledge)
        for listing in self._reader.listings():
            self.recommender.put(listing)
        self._ranker = RankerFollower(folder.models, self._knowledge)
        self._candidates = RetrievalVersions(folder.models, settings)
        while update := self._ranker.fetch():
            update()
        if retrieval := self._candidates.fetch():
            self._knowledge.use(retrieval)
        self._knowledge.index_new_videos()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def now(self) -> int:
        return self._watermark or wall_clock()

    def user(self, user: str) -> UserState | None:
        with _reading():
            return self._reader.user(user)

    def status(self) -> Status:
        with _reading():
            progress, lags, end = self._reader.progress(), self._reader.lags(), self._reader.log_end()
        model, index = self._ranker.header, self._candidates.header
        return Status(
            fates=progress.fates,
            open_joins=progress.open_joins,
            watermark=self._watermark,
            lags={
                "worker": sum(len(batch.events) for batch in self._batches),
                **lags,
                "api": end - (model.offset if model else 0),
            },
            model_written=model.written if model else self._started,
            index_written=index.written if index else self._started,
        )

    async def submit(self, events: list[Event], arrival: int, rejected: int = 0) -> None:
        batch = _Batch(events, arrival, rejected, asyncio.get_running_loop().create_future())
        self._batches.append(batch)
        self._wake.set()
        await asyncio.shield(batch.durable)

    async def work(self) -> None:
        """Requests that come during one commit share the next, so the disk's latency doesn't limit their rate."""
        self._ticked_at = time.monotonic()
        while True:
            alarm = asyncio.get_running_loop().call_later(self._ticked_at + _TICK - time.monotonic(), self._wake.set)
            await self._wake.wait()
            alarm.cancel()
            self._wake.clear()
            batches, self._batches = self._batches, []
            try:
                await self._commit(batches)
            except Exception as error:
                _log.exception("a commit failed, and none of it was kept")
                self._partition, self._ticked_at = None, time.monotonic()
                for batch in batches:
                    batch.durable.set_exception(Unavailable(f"the events were not stored, so send them again: {error}"))
            else:
                for batch in batches:
                    batch.durable.set_result(None)

    async def follow(self) -> None:
        """Files are read in a thread, and applied between requests."""
        while True:
            try:
                if update := await asyncio.to_thread(self._ranker.fetch):
                    update()
                if retrieval := await asyncio.to_thread(self._candidates.fetch):
                    self._knowledge.use(retrieval)
                await asyncio.sleep(0 if update else _FOLLOW_EVERY)
            except Exception:
                _log.exception("a model update can't be read; the last good models go on serving")
                await asyncio.sleep(5)

    async def _commit(self, batches: list[_Batch]) -> None:
        # The worker runs in slices on the loop. In a thread it would hold the interpreter against every request.
        partition = self._partition = self._partition or Partition(self._settings, self._writer)
        for batch in batches:
            partition.apply([], batch.arrival, batch.rejected)
            for start in range(0, len(batch.events), _SLICE):
                partition.apply(batch.events[start : start + _SLICE], batch.arrival)
                await asyncio.sleep(0)
        if (elapsed := time.monotonic() - self._ticked_at) >= _TICK - 0.001:
            self._ticked_at += elapsed
            partition.tick(round(1000 * elapsed), wall_clock())
        records = await asyncio.to_thread(partition.commit)
        self._watermark = partition.progress.watermark
        listings = [record for record in records if isinstance(record, Listing)]
        for start in range(0, len(listings), _SLICE):
            for listing in listings[start : start + _SLICE]:
                self.recommender.put(listing)
            self._knowledge.index_new_videos()
            await asyncio.sleep(0)
