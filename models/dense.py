"""What the dense networks share: seeded construction, saved weights and a saved optimiser."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from models.arrays import Arrays, Floats

_Values = TypeVar("_Values", Tensor, Floats)
_AVERAGED_STEPS = 100


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def leaf(array: Floats) -> Tensor:
    """Pooled embeddings as the start of a graph. A copy, since BLAS results can depend on alignment."""
    return torch.tensor(array, requires_grad=True)


def gradient_of(tensor: Tensor) -> Floats:
    assert tensor.grad is not None
    return tensor.grad.numpy()


def follow(average: nn.Module, latest: nn.Module, batches: float, fullness: float = 1.0) -> None:
    """Move a running average of the weights, which is steadier than the latest step. It starts short."""
    share = min(fullness, 1) / min(1 + batches / 4, _AVERAGED_STEPS)
    with torch.no_grad():
        for own, other in zip(average.parameters(), latest.parameters(), strict=True):
            own.lerp_(other, share)


class Network(nn.Module):
    def export(self, whole: bool) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    def load(self, arrays: Arrays) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


class Perceptron(Network):
    """ReLU layers beside a linear path. The layers' output starts at zero, so the linear path is the prior.

    It takes tensors to train and numpy arrays to serve, where torch's overhead would exceed the arithmetic.
    """

    def __init__(self, prior: Floats, widths: Sequence[int]) -> None:
        super().__init__()
        inputs, outputs = prior.shape
        self.direct = nn.Parameter(torch.tensor(prior))
        sizes = list(pairwise([inputs, *widths, outputs]))
        self.weights = nn.ParameterList([torch.randn(a, b) / np.sqrt(a) for a, b in sizes])
        self.biases = nn.ParameterList([torch.zeros(b) for _, b in sizes])
        nn.init.zeros_(self.weights[-1])
        self._tensors: list[Any] = [
            self.direct,
            *(p for pair in zip(self.weights, self.biases, strict=True) for p in pair),
        ]
        self._arrays = [tensor.detach().numpy() for tensor in self._tensors]  # views, so they follow training

    def run(self, inputs: _Values) -> _Values:
        direct, *layers = self._tensors if isinstance(inputs, Tensor) else self._arrays
        hidden = inputs
        for at in range(0, len(layers) - 2, 2):
            hidden = (hidden @ layers[at] + layers[at + 1]).clip(min=0)
        outputs: _Values = inputs @ direct + hidden @ layers[-2] + layers[-1]
        return outputs


class Optimiser:
    """Fused AdamW over a network."""

    def __init__(self, network: nn.Module, rate: float, decay: float = 0.0) -> None:
        self._parameters = list(network.parameters())
        self._rate, self._decay = rate, decay
        self._saved: Arrays = {}

    @cached_property
    def _adam(self) -> torch.optim.AdamW:
        # Made on first use: it imports much of torch, which a process that only serves can do without.
        adam = torch.optim.AdamW(self._parameters, lr=self._rate, weight_decay=self._decay, fused=True)
        for name, array in self._saved.items():
            index, field = name.split("/")
            adam.state[self._parameters[int(index)]][field] = torch.tensor(array)
        return adam

    def step(self, fullness: float = 1.0) -> None:
        """A batch that is only partly full is noisier, and takes a smaller step."""
        self._adam.param_groups[0]["lr"] = self._rate * min(fullness, 1.0) ** 0.5
        self._adam.step()
        self._adam.zero_grad()

    def export(self, whole: bool) -> Arrays:
        return {
            f"{index}/{field}": value.numpy().copy()
            for index, parameter in enumerate(self._parameters)
            for field, value in self._adam.state.get(parameter, {}).items()
        }

    def load(self, arrays: Arrays) -> None:
        self._saved = arrays
