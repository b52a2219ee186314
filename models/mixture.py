"""The ranker's deep part: a multi-gate mixture of experts with a shallow position tower (Zhao et al., 2019)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from models.config import RankerConfig
from models.dense import Network
from models.objectives import ENGAGEMENT

POSITIONS = 64  # later ones count as the last; 0 is "missing"
_POSITION_WIDTH = 16


class Mixture(Network):
    """The first viewer field is the watch history and the second the device; the first video field is its id."""

    def __init__(self, config: RankerConfig, numbers: int, outputs: int, viewer_fields: int, video_fields: int) -> None:
        super().__init__()
        size, widths = config.dimensions, config.shared_widths
        self.experts = config.experts
        self.viewer = nn.Linear(viewer_fields * size, widths[0], bias=False)
        self.video = nn.Linear((video_fields + 1) * size + numbers, widths[0])
        self.deeper = nn.ModuleList([nn.Linear(a, b) for a, b in pairwise(widths)])
        self.expert = nn.Linear(widths[-1], config.experts * config.expert_width)
        self.gate = nn.Linear(widths[-1], outputs * config.experts)
        self.tower = nn.Parameter(
            torch.randn(outputs, config.expert_width, config.tower_width) / config.expert_width**0.5
        )
        self.tower_bias = nn.Parameter(torch.zeros(outputs, 1, config.tower_width))
        self.head = nn.Parameter(torch.randn(outputs, config.tower_width, 1) / config.tower_width**0.5)
        self.position = nn.Embedding(POSITIONS + 1, _POSITION_WIDTH)
        self.position_device = nn.Linear(size, _POSITION_WIDTH)
        self.position_head = nn.Linear(_POSITION_WIDTH, ENGAGEMENT, bias=False)
        with torch.no_grad():
            self.position_head.weight.zero_()
            # Neighbouring positions start alike, along the logarithm that attention roughly follows.
            depth = torch.arange(POSITIONS + 1).clamp(min=1).log() - 1.5
            depth[0] = 0
            self.position.weight.mul_(0.1).add_(depth[:, None] * torch.randn(_POSITION_WIDTH))

    def forward(
        self, viewers: Tensor, slate: Tensor, videos: Tensor, numbers: Tensor, dropped: Tensor | None
    ) -> Tensor:
        """Logits [rows, objectives] without position.

        viewers [slates, fields, size] are computed once and spread over their rows by slate [rows];
        videos [rows, fields, size]; dropped [rows, objectives, experts] is added to the gates' logits.
        """
        rows = len(slate)
        match = viewers[:, 0].index_select(0, slate) * videos[:, 0]
        inputs = torch.cat([videos.flatten(1), match, numbers], 1)
        shared = (self.video(inputs) + self.viewer(viewers.flatten(1)).index_select(0, slate)).relu()
        for layer in self.deeper:
            shared = layer(shared).relu()
        experts = self.expert(shared).relu().view(rows, self.experts, -1)
        gates = self.gate(shared).view(rows, -1, self.experts)
        mixed = torch.bmm((gates if dropped is None else gates + dropped).softmax(2), experts)
        towers = torch.baddbmm(self.tower_bias, mixed.transpose(0, 1), self.tower).relu()
        logits: Tensor = torch.bmm(towers, self.head).squeeze(2).T
        return logits

    def position_bias(self, viewers: Tensor, slate: Tensor, positions: Tensor) -> Tensor:
        """[rows, objectives] to add to the logits; zero for all but the engagement objectives."""
        device = self.position_device(viewers[:, 1]).index_select(0, slate)
        hidden = (self.position(positions) + device).relu()
        return nn.functional.pad(self.position_head(hidden), (0, len(self.head) - ENGAGEMENT))
