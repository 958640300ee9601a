"""The optimisers that the settings name.

They call torch's functions: its optimiser classes import its compiler, which takes a second.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from seaglass.settings import OptimiserKind


class Optimiser:
    """Each kind treats every number alone, as stacked teachers and DP-SGD's one vector need."""

    def __init__(
        self, weights: Iterable[Tensor], kind: OptimiserKind, rate: float, decay: float = 0
    ) -> None:
        self.kind, self.rate, self.decay = kind, rate, decay
        self._states = [
            (w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros((), dtype=torch.float32))
            for w in weights
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have gradients, and clear those."""
        moved = [(w, w.grad, *moments) for w, *moments in self._states if w.grad is not None]
        weights, gradients, means, squares, steps = ([row[i] for row in moved] for i in range(5))
        if self.kind == "adam":
            adamw(
                weights, gradients, means, squares, [], steps,
                lr=self.rate, weight_decay=self.decay, beta1=0.9, beta2=0.999, eps=1e-8,
                amsgrad=False, maximize=False, fused=True,
            )  # fmt: skip
        else:
            sgd(
                weights, gradients, list(means),
                lr=self.rate, weight_decay=self.decay, momentum=0.9 * (self.kind == "momentum"),
                dampening=0, nesterov=False, maximize=False,
            )  # fmt: skip
        for each in weights:
            each.grad = None
