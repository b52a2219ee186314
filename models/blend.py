"""Orders candidates from all sources by the chance of being watched next. It learns from watches alone."""

from collections.abc import Mapping

import numpy as np
import torch

from models.arrays import Array, Composite, Floats, Saved
from models.dense import Optimiser, Perceptron, seeded


class Blend(Composite):
    """Inputs are of about unit size. Quantiles would flatten their tails, where the top of a list is decided."""

    def __init__(self, prior: Floats, seed: int) -> None:
        with seeded(seed):
            self._network = Perceptron(prior[:, None], (48,))
        self._optimiser = Optimiser(self._network, 0.01)
        self._steps = np.zeros(1, np.int64)

    @property
    def steps(self) -> int:
        return int(self._steps[0])

    def parts(self) -> Mapping[str, Saved | Array]:
        return {"network": self._network, "steps": self._steps}

    def training_parts(self) -> Mapping[str, Saved | Array]:
        return {"optimiser": self._optimiser}

    def logits(self, numbers: Floats) -> Floats:
        """[rows, numbers] to [rows]."""
        return self._network.run(numbers)[:, 0]

    def learn(self, groups: Floats) -> None:
        """One softmax step on [groups, candidates, numbers]; the first of each group was watched."""
        logits = self._network.run(torch.tensor(groups))[:, :, 0]
        (-logits.log_softmax(1)[:, 0].mean()).backward()  # type: ignore[no-untyped-call]
        # Quick at first, then steadier.
        self._optimiser.step(max(100 / (100 + self.steps), 0.05))
        self._steps += 1
