"""A causal transformer, with an output at every step."""

import math
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from seaglass.models.architectures.contract import Architecture, Range
from seaglass.settings import Design

# What each head takes off a score for each step back (ALiBi: Press, Smith and Lewis 2022). The
# last head sees the whole history alike.
SLOPES = (1, 1 / 4, 1 / 32, 0)
FREQUENCIES = 8  # of the sines and cosines that tell a step's position
LAST_POSITION = 128  # later steps share it, so a longer series shows the network no new position
QUERIES = 128  # steps that attend at a time, so that memory grows with the steps, not their square


class Transformer(Architecture):
    """(batch, steps, inputs) to logits (batch, steps, outputs), for any number of steps.

    A step attends to itself and to earlier ones, so padding at the end is masked too. All weights
    are in `Linear` layers, whose per-example gradients DP-SGD finds fastest.
    """

    causal = True
    search_space: ClassVar[dict[str, Range]] = {
        "hidden": Range(16, 128, log=True),
        "layers": Range(1, 3),
        "dropout": Range(0.0, 0.5),
    }

    def __init__(
        self, inputs: int, outputs: int, hidden: int, layers: int = 1, dropout: float = 0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.embed = nn.Linear(inputs + 2 * FREQUENCIES, hidden)
        self.blocks = nn.ModuleList(Block(hidden, dropout) for _ in range(layers))
        self.head = nn.Linear(hidden, outputs)

    @classmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> Self:
        """32 units by default."""
        return cls(inputs, outputs, design.hidden or 32, design.layers, dropout)

    @classmethod
    def private_design(cls, design: Design) -> Design:
        """Every weight gets noise, so there are fewer units."""
        return design.model_copy(update={"hidden": design.hidden or 16})

    def forward(self, x: Tensor) -> Tensor:
        """Logits at each step."""
        if self.training and self.dropout:
            # Some inputs go missing for a whole sequence, so that no single one is relied on.
            x = x * (torch.rand_like(x[:, :1]) >= self.dropout / 2)
        batch, steps, _ = x.shape
        positions = _positions(steps).to(x).expand(batch, -1, -1)
        states, bias = self.embed(torch.cat([x, positions], -1)), _bias(steps).to(x)
        for block in self.blocks:
            states = block(states, bias)
        return self.head(states)


class Block(nn.Module):
    """Attention and then a feed-forward layer. Each reads normalised states, and adds to them."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        width = len(SLOPES) * math.ceil(hidden / len(SLOPES))
        self.norm = nn.LayerNorm(hidden, elementwise_affine=False)
        self.project = nn.Linear(hidden, 3 * width)
        self.merge = nn.Linear(width, hidden)
        self.feed_forward = nn.Sequential(
            nn.Linear(hidden, 2 * hidden), nn.GELU(), nn.Linear(2 * hidden, hidden)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        """The next states, (batch, steps, hidden)."""
        projected = self.project(self.norm(states)).unflatten(-1, (3, len(SLOPES), -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = _attend(queries, keys, values, bias).transpose(1, 2).flatten(2)
        states = states + self.dropout(self.merge(attended))
        return states + self.dropout(self.feed_forward(self.norm(states)))


def _positions(steps: int) -> Tensor:
    """(steps, 2 × FREQUENCIES)."""
    position = torch.arange(steps).clamp(max=LAST_POSITION)
    angles = position[:, None] * math.pi / 2 ** torch.arange(1, FREQUENCIES + 1)
    return torch.cat([angles.sin(), angles.cos()], -1)


def _bias(steps: int) -> Tensor:
    """(1, heads, queries, steps): what is added to the scores of the last steps' queries."""
    back = torch.arange(max(0, steps - QUERIES), steps)[:, None] - torch.arange(steps)
    return (-torch.tensor([SLOPES])[..., None, None] * back).masked_fill_(back < 0, -math.inf)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """All are (batch, heads, steps, width). The bias depends only on the distance between steps,
    so a corner of it serves any earlier queries."""
    parts, end = [], 0
    for some in queries.split(QUERIES, 2):
        count = some.shape[2]
        end += count
        so_far = keys[:, :, :end], values[:, :, :end]
        parts.append(
            functional.scaled_dot_product_attention(some, *so_far, bias[..., -count:, -end:])
        )
    return torch.cat(parts, 2)
