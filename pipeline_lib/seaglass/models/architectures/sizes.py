"""How much a window moves, which scaling it into an image takes away."""

import math

import torch
from torch import Tensor, nn

SPANS = (1, 1 / 2, 1 / 4, 1 / 8)  # the latest shares of a window that are measured
ANY_SIZE = 3e-3  # stands in for the typical one: between a minute's range and a day's, for prices
FLOOR, CEILING = 0.1, 20  # in typical sizes, so that flat and wild windows stay in bounds


class Sizes(nn.Module):
    """Windows to the mean range within a step and the mean move between steps, over each span.

    Each is given as a logarithm and as a ratio, since a label may be linear in either.
    """

    WIDTH = 2 * 2 * len(SPANS)
    means: Tensor
    typical: Tensor
    relative: Tensor

    def __init__(self, steps: int) -> None:
        super().__init__()
        counts = torch.tensor([math.ceil(share * steps) for share in SPANS])
        latest = torch.arange(steps, 0, -1)[:, None] <= counts
        self.register_buffer("means", latest / counts, persistent=False)
        self.register_buffer("typical", torch.full((2 * len(SPANS),), ANY_SIZE))
        self.register_buffer("relative", torch.tensor(1.0))  # or 0

    def adapt(self, x: Tensor) -> None:
        """Take the typical sizes from these windows."""
        # A price moves in proportion to its level. A series that crosses zero has no such level.
        self.relative.copy_((x < 0).float().mean() < 0.01)
        sizes = self._measured(x)
        typical = sizes.where(sizes > 0, torch.nan).nanmedian(0).values
        self.typical.copy_(typical.nan_to_num(ANY_SIZE))

    def forward(self, x: Tensor) -> Tensor:
        """(batch, WIDTH), near 0 for a typical window."""
        ratios = CEILING * (self._measured(x) / self.typical / CEILING).tanh()
        return torch.cat([((ratios + FLOOR) / (1 + FLOOR)).log(), (ratios - 1) / 2], 1)

    def _measured(self, x: Tensor) -> Tensor:
        ranges = x.amax(2) - x.amin(2)
        moves = x.diff(dim=1, prepend=x[:, :1]).abs().mean(2)
        level = x.abs().mean((1, 2))[:, None]
        sizes = torch.cat([ranges @ self.means, moves @ self.means], 1)
        return sizes / level.where(self.relative * level > 0, 1)
