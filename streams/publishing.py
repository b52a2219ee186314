"""How models travel from the learner and the retrainer to those who use them."""

from collections.abc import Callable
from pathlib import Path

from models.arrays import Arrays, part
from streams.config import StreamConfig
from streams.knowledge import Knowledge, Learned
from streams.learner import Learner
from streams.retrieval import Retrieval
from streams.versions import Header, Versions, require_finite


class RankerPublisher:
    """Deltas, and now and then a snapshot with the same number, which is also the learner's checkpoint."""

    def __init__(self, folder: Path, learner: Learner) -> None:
        """Restores the learner from the last checkpoint; `offset` is where it then stands in the log."""
        self._versions, self._learner = Versions(folder / "ranker", learner.knowledge.config), learner
        self._snapshot = self._versions.latest("snapshot")
        self._number = max(self._snapshot, self._versions.latest("delta"))
        self._continues = False  # readers may be ahead of the checkpoint, so a restart begins with a snapshot
        self.offset = self._served = 0
        if self._snapshot:
            header, arrays = self._versions.read(self._snapshot, "snapshot")
            learner.load(arrays)
            self.offset = self._served = header.offset
        if self._number > self._snapshot:
            self._served = self._versions.header(self._number, "delta").offset

    def publish(self, offset: int, checkpoint: bool) -> bool:
        """Returns whether it wrote a checkpoint. Nothing goes out that knows less than what is being served."""
        if offset < self._served:
            return False
        changes = self._learner.export(whole=False)
        require_finite(changes)
        self._number += 1
        if self._continues:
            self._versions.write(self._number, "delta", offset, changes)
            if not checkpoint:
                return False
        self._versions.write(self._number, "snapshot", offset, self._learner.export(whole=True))
        self._versions.prune(self._snapshot)  # a reader may still be on its way from the previous one
        self._snapshot, self._continues = self._number, True
        return True


class RankerFollower:
    def __init__(self, folder: Path, knowledge: Knowledge) -> None:
        self._versions, self._knowledge = Versions(folder / "ranker", knowledge.config), knowledge
        self.header: Header | None = None

    def fetch(self) -> Callable[[], None] | None:
        """Read the next update, which may take long. The result applies it, quickly and whole."""
        number = self.header.number if self.header else 0
        try:
            if number and self._versions.path(number + 1, "delta").exists():
                header, arrays = self._versions.read(number + 1, "delta")
                return lambda: self._apply(self._knowledge.learned, header, part("learned", arrays))
            if (latest := self._versions.latest("snapshot")) > number:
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

    def __init__(self, folder: Path, config: StreamConfig) -> None:
        self._versions, self._config = Versions(folder / "candidates", config), config
        self.header: Header | None = None

    def publish(self, retrieval: Retrieval, offset: int) -> None:
        arrays = retrieval.export(whole=True)
        require_finite(arrays)
        retrieval.index.save_graph(self._versions.scratch)
        self._versions.publish(retrieval.version, "graph")
        self._versions.write(retrieval.version, "snapshot", offset, arrays)
        self._versions.prune(retrieval.version - 1)

    def fetch(self) -> Retrieval | None:
        """The latest version, unless it has been fetched already."""
        latest = self._versions.latest("snapshot")
        if latest <= (self.header.number if self.header else 0):
            return None
        try:
            header, arrays = self._versions.read(latest, "snapshot")
            retrieval = Retrieval(self._config)
            retrieval.load(arrays)
            retrieval.index.load_graph(self._versions.path(latest, "graph"))
        except (FileNotFoundError, RuntimeError):
            if self._versions.latest("snapshot") == latest:
                raise
            return self.fetch()  # pruned while it was being read
        self.header = header
        return retrieval
