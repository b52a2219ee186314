"""How models travel from the learner and the retrainer to those who use them."""

import math
from collections.abc import Callable
from pathlib import Path

from models.arrays import Arrays, part
from streams.config import StreamConfig
from streams.feed import Place
from streams.knowledge import Knowledge, Learned
from streams.learner import Learner
from streams.retrieval import Retrieval
from streams.versions import Header, Versions, require_finite


class RankerPublisher:
    """Deltas, and now and then a snapshot with the same number, which is also the learner's checkpoint."""

    def __init__(self, models: str | Path, learner: Learner) -> None:
        """Restores the learner from the last checkpoint; `place` is where it then stands in the records."""
        self._versions, self._learner = Versions(models, "ranker", learner.knowledge.config), learner
        self._snapshot, delta = self._versions.latest("snapshot"), self._versions.latest("delta")
        self._number = 0  # readers may be ahead of the checkpoint, so a restart begins a new line with a snapshot
        self.place = Place()
        if self._snapshot:
            header, arrays = self._versions.read(self._snapshot, "snapshot")
            learner.load(arrays)
            self.place = header.place
        self._served = self._versions.header(delta, "delta").place if delta > self._snapshot else self.place

    def publish(self, place: Place, checkpoint: bool, oldest: int = 0) -> bool:
        """Returns whether it wrote a checkpoint. Nothing goes out that knows less than what is being served."""
        if place.offset < self._served.offset:
            return False
        changes, report = self._learner.export(whole=False), self._learner.report()
        require_finite(changes)
        number = self._number + 1 if self._number else self._versions.new_line()
        if self._number:
            self._versions.write(number, "delta", changes, place, report, oldest)
        checkpoint = checkpoint or not self._number
        if checkpoint:
            self._versions.write(number, "snapshot", self._learner.export(whole=True), place, report, oldest)
            self._versions.prune(self._snapshot)  # a reader may still be on its way from the previous one
            self._snapshot = number
        self._number = number
        return checkpoint


class RankerFollower:
    def __init__(self, models: str | Path, knowledge: Knowledge) -> None:
        self._versions, self._knowledge = Versions(models, "ranker", knowledge.config), knowledge
        self.header: Header | None = None

    def fetch(self) -> Callable[[], None] | None:
        """Read the next update, which may take long. The result applies it, quickly and whole."""
        number, stored = self.header.number if self.header else 0, self._versions.numbers()
        try:
            if number + 1 in stored["delta"]:
                header, arrays = self._versions.read(number + 1, "delta")
                return lambda: self._apply(self._knowledge.learned, header, part("learned", arrays))
            if (latest := max(stored["snapshot"], default=0)) > number:
                header, arrays = self._versions.read(latest, "snapshot", "learned/")
                learned = Learned(self._knowledge.config)
                learned.load(part("learned", arrays))
                return lambda: self._apply(learned, header, {})
        except FileNotFoundError:
            return self.fetch()  # pruned just now, so there is a later snapshot
        return None

    def _apply(self, learned: Learned, header: Header, changes: Arrays) -> None:
        learned.load(changes)
        self._knowledge.learned, self.header = learned, header


class RetrievalVersions:
    """A version is the candidate model and its index together."""

    def __init__(self, models: str | Path, config: StreamConfig) -> None:
        self._versions, self._config = Versions(models, "candidates", config), config
        self._number = 0
        self.header: Header | None = None

    def publish(self, retrieval: Retrieval, place: Place, report: dict[str, float]) -> None:
        arrays, previous = retrieval.export(whole=True), self._versions.latest("snapshot")
        require_finite(arrays)
        self._number = self._number + 1 if self._number else self._versions.new_line()
        with self._versions.writing(self._number, "graph") as path:
            retrieval.index.save_graph(path)
        self._versions.write(self._number, "snapshot", arrays, place, report)
        self._versions.prune(min(previous, self._number))

    def fetch(self, upto: float = math.inf) -> Retrieval | None:
        """The latest version that has seen no record past offset `upto`, unless it has been fetched already."""
        stored = self._versions.numbers()["snapshot"]
        try:
            for number in sorted(stored, reverse=True):
                if number <= (self.header.number if self.header else 0):
                    break
                header, arrays = self._versions.read(number, "snapshot")
                if header.place.offset <= upto:
                    retrieval = Retrieval(self._config)
                    retrieval.load(arrays)
                    with self._versions.reading(number, "graph") as path:
                        retrieval.index.load_graph(path)
                    self.header = header
                    return retrieval
        except (FileNotFoundError, RuntimeError):
            if self._versions.numbers()["snapshot"] == stored:
                raise
            return self.fetch(upto)  # pruned while it was being read
        return None
