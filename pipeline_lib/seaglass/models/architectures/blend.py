"""A recurrent layer beside two models of running summaries, all with a clock.

The three err differently, so each learns from its own loss, and their logits are averaged.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from seaglass.models.architectures.contract import Architecture
from seaglass.models.architectures.recurrent import CELLS
from seaglass.models.architectures.running import ELAPSED_PIECES, Clock, Summaries
from seaglass.settings import Design

SLOWER = 4  # the summaries are many and alike: at full size, their members would overfit first
LEAST_SPREAD = 0.3  # so that a summary which hardly varies is not blown up


class Blend(Architecture):
    """x (batch, steps, inputs) and time (batch, steps) to logits (batch, steps, outputs)."""

    causal = True
    centre: Tensor
    spread: Tensor
    offsets: Tensor
    """The curve by elapsed time that is added to the logits: see `calibration`."""

    def __init__(
        self, cell: str, inputs: int, outputs: int, hidden: int, layers: int = 1, dropout: float = 0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.rnn = CELLS[cell](inputs, hidden, num_layers=layers, batch_first=True)
        self.rnn_head = nn.Linear(hidden + Clock.width, outputs)
        self.clock = Clock()
        self.summaries = Summaries()
        width = Summaries.count * inputs
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        # Both feed the dense member's hidden units, and after those the linear member's outputs.
        self.from_summaries = nn.Linear(width, hidden + outputs)
        self.from_clock = nn.Linear(Clock.width, hidden + outputs, bias=False)
        self.dense_head = nn.Linear(hidden, outputs)
        nn.init.zeros_(self.from_summaries.weight[hidden:])
        nn.init.zeros_(self.from_clock.weight[hidden:])
        self.register_buffer("offsets", torch.zeros(1 + ELAPSED_PIECES, outputs))

    @classmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> Self:
        """64 units by default."""
        hidden = design.hidden or 64
        return cls(design.architecture, inputs, outputs, hidden, design.layers, dropout)

    def standardise(self, summaries: Tensor) -> None:
        """Centre and scale the summaries, from some rows of them."""
        self.centre.copy_(summaries.mean(0))
        self.spread.copy_(SLOWER * (summaries.std(0, correction=0) + LEAST_SPREAD))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        """Logits at each step. In training there is a first axis, for the three members."""
        # The recurrent layer runs first: explanations fit their control variates to the first one.
        states, _ = self.rnn(self._thinned(x))
        clock = self.clock(time)
        recurrent = self.rnn_head(torch.cat([self._dropped(states), clock], -1))
        members = torch.stack([recurrent, *self._dense_and_linear(x, clock)])
        offset = self.offsets[0] + clock[..., :ELAPSED_PIECES] @ self.offsets[1:]
        return offset + (members if self.training else members.mean(0))

    def _dense_and_linear(self, x: Tensor, clock: Tensor) -> tuple[Tensor, Tensor]:
        summaries = self.summaries(self._thinned(x))
        weight = self.from_summaries.weight / self.spread  # cheaper than scaling every row
        bias = self.from_summaries.bias - weight @ self.centre
        both = functional.linear(summaries, weight, bias) + self.from_clock(clock)
        hidden, linear = both.tensor_split([self.dense_head.in_features], -1)
        return self.dense_head(self._dropped(hidden.relu())), linear

    def _thinned(self, x: Tensor) -> Tensor:
        """Some inputs go missing for a whole sequence, so that no single one is relied on."""
        return x * (torch.rand_like(x[:, :1]) >= self.dropout / 2) if self.training else x

    def _dropped(self, units: Tensor) -> Tensor:
        """Dropout with one draw for all of a sequence's steps."""
        return units * functional.dropout(
            torch.ones_like(units[:, :1]), self.dropout, self.training
        )
