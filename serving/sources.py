"""Where candidates come from."""

import numpy as np

from models.arrays import Floats, Ints
from serving.rules import allowed
from streams.knowledge import Knowledge
from streams.records import Viewer
from streams.retrieval import NEAREST

_TOGETHER = 300
_FRESH = 30


def by_source(knowledge: Knowledge, viewer: Viewer, taste: Floats, today: int) -> dict[str, Ints]:
    fresh = knowledge.catalog.fresh()
    return {
        "index": knowledge.retrieval.index.search(taste, NEAREST),
        "together": knowledge.learned.together.candidates(viewer, _TOGETHER),
        "trending": knowledge.learned.trends.leaders(),
        "fresh": fresh[knowledge.catalog.showable(fresh, today)][:_FRESH],
    }


def gather(knowledge: Knowledge, viewer: Viewer, taste: Floats) -> Ints:
    """The candidates that this viewer would have had: what the learner trains the blend on."""
    keys = np.concatenate(list(by_source(knowledge, viewer, taste, viewer.now).values()))
    return allowed(knowledge, keys, viewer.viewings, np.zeros(0, np.int64), viewer.now)
