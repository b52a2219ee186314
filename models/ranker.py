"""The multi-task ranker: wide and deep parts trained jointly into one logit per objective (Cheng et al., 2016)."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.arrays import Array, Composite, Floats, Ints, Saved
from models.config import RankerConfig
from models.dense import Optimiser, gradient_of, leaf, seeded
from models.embeddings import Embeddings
from models.mixture import Mixture
from models.objectives import ENGAGEMENT, OBJECTIVES, Objectives
from models.quantiles import Quantiles
from models.table import mix
from models.wide import Wide

_DROP_RATE = 0.1  # of experts at the gates, and of positions
_AVERAGED_STEPS = 50


class Layout(NamedTuple):
    numbers: int
    viewer_bounds: Ints
    video_bounds: Ints


class Rows(NamedTuple):
    """The ranker's input: one row per video, over any number of slates."""

    viewers: Ints  # [slates, columns] of keys
    slate: Ints  # [rows], into viewers
    videos: Ints  # [rows, columns] of keys
    crosses: Ints  # [rows, columns] of keys
    numbers: Floats  # [rows, columns], NaN where missing
    positions: Ints  # [rows], 0 where missing

    @staticmethod
    def join(slates: Sequence["Rows"]) -> "Rows":
        """One batch from single slates."""
        joined = Rows(*map(np.concatenate, zip(*slates, strict=True)))
        return joined._replace(slate=np.repeat(np.arange(len(slates)), [len(rows.slate) for rows in slates]))

    def take(self, rows: Ints | slice) -> "Rows":
        columns: list[Array] = [column[rows] for column in self[1:]]
        return Rows(self.viewers, *columns)


class Ranker(Composite):
    """Predictions come from a running average of the trained weights, which is steadier than the latest step."""

    def __init__(self, config: RankerConfig, layout: Layout, seed: int) -> None:
        self._config, self._layout, self._seed = config, layout, seed
        self.objectives = Objectives()
        self._quantiles = Quantiles(layout.numbers)
        self._wide = Wide(ENGAGEMENT, config.max_rows)
        self._embeddings = Embeddings(
            config.dimensions,
            config.max_rows,
            min_count=config.min_count,
            scale=0.02,
            rate=0.05,
            damping=0.01,
            seed=mix(seed, 1),
        )
        with seeded(seed):
            fields = len(layout.viewer_bounds) - 1, len(layout.video_bounds) - 1
            self._network = Mixture(config, 3 * layout.numbers, *fields)
        self._average = copy.deepcopy(self._network).requires_grad_(False)
        self._optimiser = Optimiser(self._network, config.learning_rate)
        self._tally = np.zeros(2, np.int64)

    @property
    def steps(self) -> int:
        return int(self._tally[0])

    @property
    def examples(self) -> int:
        """Shown videos that were trained on. Corrections don't count."""
        return int(self._tally[1])

    def parts(self) -> Mapping[str, Saved | Array]:
        return {
            "objectives": self.objectives,
            "quantiles": self._quantiles,
            "wide": self._wide,
            "embeddings": self._embeddings,
            "average": self._average,
            "tally": self._tally,
        }

    def training_parts(self) -> Mapping[str, Saved | Array]:
        return {"network": self._network, "optimiser": self._optimiser}

    def logits(self, rows: Rows) -> tuple[Floats, Floats]:
        """[rows, objectives] twice: with position left out, and as shown."""
        with torch.inference_mode():
            viewers, videos = (torch.tensor(pooled) for pooled in self._pool(rows))
            slate = torch.from_numpy(rows.slate)
            logits = self._forward(self._average, rows, viewers, videos, None)
            unplaced = self._average.position_bias(viewers, slate, torch.zeros_like(slate)) + logits
            if not rows.positions.any():
                return unplaced.numpy(), unplaced.numpy()
            placed = self._average.position_bias(viewers, slate, torch.from_numpy(rows.positions)) + logits
            return unplaced.numpy(), placed.numpy()

    def learn(self, rows: Rows, labels: Floats, former: Floats) -> None:
        """One step on loss(labels) - loss(former). `former` is NaN for a row that is trained for the first time."""
        random = np.random.default_rng([self._seed, self.steps])
        count, first = len(labels), np.isnan(former[:, 0])
        self._quantiles.learn(rows.numbers[first], random)
        plus, minus = self.objectives.learn(labels, former)

        # A large finite penalty: if a gate drops every expert, it keeps them all.
        dropped = (random.random((count, len(OBJECTIVES), self._config.experts)) < _DROP_RATE) * np.float32(-50)
        positions = rows.positions * (random.random(count) >= _DROP_RATE)
        viewers, videos = (leaf(pooled) for pooled in self._pool(rows))
        logits = self._forward(self._network, rows, viewers, videos, torch.from_numpy(dropped))
        logits = logits + self._network.position_bias(
            viewers, torch.from_numpy(rows.slate), torch.from_numpy(positions)
        )
        gradient = self.objectives.gradient(logits.detach().numpy(), plus, minus)
        logits.backward(torch.tensor(gradient))  # type: ignore[no-untyped-call]

        fullness = count / self._config.batch_size
        self._optimiser.step(fullness)
        self._embeddings.update(rows.viewers, self._layout.viewer_bounds, gradient_of(viewers))
        self._embeddings.update(rows.videos, self._layout.video_bounds, gradient_of(videos))
        self._wide.update(rows.crosses, gradient[:, :ENGAGEMENT])
        self._tally += (1, first.sum())
        share = min(fullness, 1) / min(1 + self.examples / self._config.batch_size / 8, _AVERAGED_STEPS)
        with torch.no_grad():
            for average, latest in zip(self._average.parameters(), self._network.parameters(), strict=True):
                average.lerp_(latest, share)

    def _pool(self, rows: Rows) -> tuple[Floats, Floats]:
        pool, layout = self._embeddings.pool, self._layout
        return pool(rows.viewers, layout.viewer_bounds), pool(rows.videos, layout.video_bounds)

    def _forward(self, network: Mixture, rows: Rows, viewers: Tensor, videos: Tensor, dropped: Tensor | None) -> Tensor:
        rest = np.tile(self.objectives.base_logits(), (len(rows.slate), 1))
        rest[:, :ENGAGEMENT] += self._wide.logits(rows.crosses)
        numbers = torch.tensor(self._quantiles.transform(rows.numbers))
        return network.forward(viewers, torch.from_numpy(rows.slate), videos, numbers, dropped) + torch.from_numpy(rest)
