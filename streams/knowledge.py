"""Everything known about videos, and the models. The learner keeps it current; the API holds a copy."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models.arrays import Array, Composite, Floats, Ints, Saved
from models.blend import Blend
from models.ranker import Layout, Ranker, Rows
from streams.activity import TILES, VIEWINGS, unpack_keys
from streams.catalog import Catalog
from streams.config import StreamConfig
from streams.effects import Effects, entity_keys
from streams.features.bags import VIDEO_BOUNDS, VIEWER_BOUNDS, crosses, video_bags, viewer_bag
from streams.features.interest import INTEREST, interest
from streams.features.reactions import REACTIONS, with_reactions
from streams.records import Listing, Viewer
from streams.retrieval import Retrieval
from streams.together import Together
from streams.trends import Trends

NUMBERS = (*INTEREST, *REACTIONS)


class Learned(Composite):
    """What the learner publishes: its models and the video statistics."""

    def __init__(self, config: StreamConfig) -> None:
        self.ranker = Ranker(config.ranker, Layout(len(NUMBERS), VIEWER_BOUNDS, VIDEO_BOUNDS), config.seed)
        self.blend = Blend(np.array(list(INTEREST.values()), np.float32), config.seed)
        self.trends = Trends(config.max_videos)
        self.together = Together(config.max_together_videos)
        self.effects = Effects(config.max_statistics_rows)

    def parts(self) -> Mapping[str, Saved | Array]:
        return {name: getattr(self, name) for name in ("ranker", "blend", "trends", "together", "effects")}


class Scores(NamedTuple):
    unplaced: Floats  # predictions [rows, objectives] with position left out
    placed: Floats  # as shown
    score: Floats  # what lists are sorted by


class Knowledge:
    def __init__(self, config: StreamConfig) -> None:
        self.config = config
        self.catalog = Catalog(config.max_videos)
        self.learned = Learned(config)
        self.retrieval = Retrieval(config)
        self._unindexed: list[int] = []

    @property
    def version(self) -> str:
        """Steps of the ranker and of the blend, and retrainings of the candidate model."""
        return f"r{self.learned.ranker.steps}.b{self.learned.blend.steps}.c{self.retrieval.version}"

    def put(self, listing: Listing) -> bool:
        """Returns whether the listing was current."""
        if key := self.catalog.put(listing):
            self._unindexed.append(key)
        return bool(key)

    def use(self, retrieval: Retrieval) -> None:
        self.retrieval = retrieval
        self._unindexed += retrieval.index.missing(self.catalog.keys).tolist()

    def index_new_videos(self) -> None:
        if self._unindexed:
            self.retrieval.add(np.array(self._unindexed), self.catalog)
            self._unindexed = []

    def taste(self, viewer: Viewer) -> Floats:
        """The viewer's vector, with the index made ready to compare it with."""
        self.index_new_videos()
        return self.retrieval.user_vector(viewer, self.catalog)

    def interest(self, viewer: Viewer, taste: Floats, videos: Ints) -> Floats:
        """The blend's features."""
        return interest(
            videos,
            VIEWINGS.array(viewer.viewings),
            unpack_keys(viewer.searches),
            viewer.current,
            viewer.watches,
            viewer.now,
            self.retrieval.index.similarities(videos, taste),
            self.catalog.table.view,
            self.learned.trends.table.view,
            self.learned.together.table.view,
        )

    def rows(self, viewer: Viewer, videos: Ints, interests: Floats, first_position: int = 0) -> Rows:
        """The ranker's features for one slate. Position 0 means that it has not been shown."""
        catalog, viewings = self.catalog.table.view, VIEWINGS.array(viewer.viewings)
        user, device, surface, current, now = viewer.user, viewer.device, viewer.surface, viewer.current, viewer.now
        searches, profile, context = (
            unpack_keys(viewer.searches),
            unpack_keys(viewer.profile),
            unpack_keys(viewer.context),
        )
        entities = entity_keys(catalog, videos, user, surface, first_position)
        tiles, effects = TILES.array(viewer.tiles), self.learned.effects.table.view
        slate = np.zeros(len(videos), np.int64)
        return Rows(
            viewers=viewer_bag(viewings, searches, profile, context, user, device, current, now),
            slate=slate,
            videos=video_bags(videos, catalog),
            crosses=crosses(videos, viewings, user, device, surface, current, catalog),
            numbers=with_reactions(
                interests, videos, entities, tiles, viewer.impressions, surface, now, catalog, effects
            ),
            positions=np.arange(first_position, first_position + len(videos)) if first_position else slate,
        )

    def blend_score(self, interests: Floats) -> Floats:
        """The logarithm of the blend's factor in the score."""
        factor: Floats = np.float32(self.config.weights.next_watch) * self.learned.blend.logits(interests)
        return factor

    def scores(self, rows: Rows) -> Scores:
        objectives = self.learned.ranker.objectives
        unplaced, placed = self.learned.ranker.logits(rows)
        blended = self.blend_score(rows.numbers[:, : len(INTEREST)])
        score = as_score(objectives.log_score(unplaced, self.config.weights) + blended)
        return Scores(objectives.predictions(unplaced), objectives.predictions(placed), score)


def as_score(logarithm: Floats) -> Floats:
    score: Floats = np.exp(logarithm.clip(-80, 80))
    return score
