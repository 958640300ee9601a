"""Torch's optimisers, through their functions. Its classes import its compiler, for 1.5 seconds."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from seaglass.settings import OptimiserKind

OPTIONS: dict[OptimiserKind, dict[str, Any]] = {
    "adam": {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "fused": True},
    "momentum": {"momentum": 0.9, "dampening": 0, "nesterov": False},
    "sgd": {"momentum": 0, "dampening": 0, "nesterov": False},
}


class Optimiser:
    """Each kind treats every number alone. Adam's `decay` is decoupled, as in AdamW."""

    def __init__(
        self, weights: Iterable[Tensor], kind: OptimiserKind, rate: float, decay: float = 0
    ) -> None:
        self.weights = list(weights)
        self.kind, self.rate, self.decay = kind, rate, decay
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._steps = [torch.zeros((), device=weight.device) for weight in self.weights]

    @torch.no_grad()
    def step(self) -> None:
        """Follow the weights' gradients, and clear them."""
        used = [i for i, weight in enumerate(self.weights) if weight.grad is not None]
        state: list[list[Any]] = [self.weights, self._means, self._squares, self._steps]
        weights, means, squares, steps = ([every[i] for i in used] for every in state)
        gradients = [weight.grad for weight in weights]
        options: dict[str, Any] = {"lr": self.rate, "weight_decay": self.decay}
        options |= OPTIONS[self.kind]
        if self.kind == "adam":
            adamw(weights, gradients, means, squares, [], steps, maximize=False, **options)
        else:
            sgd(weights, gradients, means, maximize=False, **options)
        for weight in weights:
            weight.grad = None
