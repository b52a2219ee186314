"""The replay driver: the stages over a log in event time, in memory, retraining inline."""

import copy
from collections.abc import Callable, Iterable
from datetime import timedelta

from serving.ranking import Ask
from serving.recommender import Recommender
from serving.sources import gather
from streams.config import StreamConfig
from streams.events import Event, Impression, Watch
from streams.knowledge import Knowledge
from streams.learner import Learner
from streams.memory_store import MemoryStore
from streams.partition import Partition
from streams.records import Listing, Record, Shown
from streams.retrainer import Retrainer
from streams.users import UserState
from watchnext.scoring import LIST_LENGTH, Scoring


class Replay:
    def __init__(self, config: StreamConfig, scoring: Scoring, freeze_at: int | None = None) -> None:
        self.store = MemoryStore()
        # Users expire by the time since their events arrived, and a log arrives all at once. They have room on disk.
        lasting = config.model_copy(update={"user_lifetime": timedelta.max, "max_users": 2**62})
        self.partition = Partition(lasting, self.store)
        self.knowledge = Knowledge(config)
        self.learner = Learner(self.knowledge, gather, scoring)
        self.retrainer = Retrainer(config, self.knowledge.retrieval)
        self.recommender = Recommender(self.knowledge)
        self._scoring, self._freeze_at = scoring, freeze_at
        self._shown: list[tuple[Shown, Impression]] = []
        self.partition.worker.join.on_shown = lambda record, event: self._shown.append((record, event))

    def run(self, events: Iterable[Event], before_closing: Callable[["Replay"], None] | None = None) -> None:
        for event in events:
            self.apply(event)
        if before_closing:
            before_closing(self)
        self.partition.finish()
        self._note_shown()
        self.learner.consume(self.partition.commit())

    def apply(self, event: Event) -> None:
        ts = event.ts or 0
        if self._freeze_at is not None and ts >= self._freeze_at:
            self.learner.frozen = True
        scored = ts >= self._scoring.start
        before = copy.copy(self.store.user(event.user) or UserState()) if scored and isinstance(event, Watch) else None
        self.partition.apply([event], ts)
        records = self.partition.commit()

        if before and isinstance(event, Watch):
            after = self.store.user(event.user)
            if after and after.watches > before.watches and self._scoring.wants_list():
                # The learner has not seen the watch yet, so this is the list from just before it.
                ranking = self.recommender.recommend(before, Ask(event.user, ts, ts), LIST_LENGTH)
                self._scoring.listed(event, before, ranking, self.recommender)
        self._learn(records)

    def summary(self, seconds: float) -> list[list[tuple[str, str, str]]]:
        """Quality, fates and speed, as sections of (measure, value, what it was taken over)."""
        fates, examples = self.partition.progress.fates, self.knowledge.weights.ranker.examples
        events = sum(fates.values())
        counts = [(f"Events {fate}", f"{count:,}", "") for fate, count in fates.items()]
        if self.learner.dropped_rows:
            counts.append(("Rows not trained", f"{self.learner.dropped_rows:,}", "raise max_held_rows"))
        if self.learner.skipped_rows:
            counts.append(("Rows skipped", f"{self.learner.skipped_rows:,}", "while watches had stopped"))
        return [
            [(name, f"{value:.4f}", over) for name, (value, over) in self._scoring.quality().items()],
            [*counts, ("Examples trained", f"{examples:,}", "")],
            [
                ("Seconds", f"{seconds:.1f}", "reading included"),
                ("Events a second", f"{events / seconds:,.0f}", f"{events:,} events"),
            ],
        ]

    def _note_shown(self) -> None:
        for record, event in self._shown:
            if (event.ts or 0) >= self._scoring.start:
                self._scoring.shown(record, event, self.knowledge)
        self._shown.clear()

    def _learn(self, records: list[Record]) -> None:
        if not records:
            return
        if listings := [record for record in records if isinstance(record, Listing)]:
            self.recommender.put(listings)  # they come first among an event's records
        self._note_shown()
        self.learner.consume(records[len(listings) :])
        if not self.learner.frozen:
            self.retrainer.consume(records)
            due = self.retrainer.due or (len(records) > len(listings) and self.retrainer.index_lacks(0))
            if due and self.retrainer.retrain().passed:
                self.knowledge.use(self.retrainer.retrieval)
