"""The ways to get each example's gradient, beside the fast one in `layerwise`."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from seaglass.privacy.dp_sgd.gradients import Loss, PerExample, Whole
from seaglass.privacy.dp_sgd.layerwise import Layerwise


class Vectorised:
    """Each example alone, under `vmap`: for attention, and weights used outside their layer."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        """Each example's gradients, by mapping over the batch."""

        def one(weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
            return loss(torch.func.functional_call(self.module, weights, x[None]), y[None]).sum()

        named = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        each = torch.vmap(torch.func.grad(one), (None, 0, 0), randomness="different")
        with warnings.catch_warnings(action="ignore"):  # of operations that vmap loops over
            found = each({name: p.detach() for name, p in named.items()}, x, y)
        return {p: Whole(found[name].reshape(len(x), -1)) for name, p in named.items()}


class OneByOne:
    """Each example alone, in a loop: slow, and right for every module."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        """Each example's gradients, by a backward pass for each."""
        pairs = zip(x.split(1), y.split(1), strict=True)
        return gradients_of((loss(self.module(xi), yi).sum() for xi, yi in pairs), self.module)


def gradients_of(losses: Iterable[Tensor], module: nn.Module) -> dict[Tensor, PerExample]:
    """A backward pass for each example's loss."""
    parameters = trainable(module)
    found = [
        torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
        for loss in losses
    ]
    return {
        p: Whole(torch.stack(each).reshape(len(found), -1))
        for p, each in zip(parameters, zip(*found, strict=True), strict=True)
    }


Route = Layerwise | Vectorised | OneByOne


def trainable(module: nn.Module) -> list[Tensor]:
    """The parameters that take a gradient."""
    return [p for p in module.parameters() if p.requires_grad]
