"""One parameter's gradient for each example, held whole or as the factors of a product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]  # outputs and labels to one loss for each example


@dataclass(frozen=True)
class Whole:
    """Each example's gradient, element by element."""

    values: Tensor  # (examples, elements)

    def whole(self) -> Tensor:
        """(examples, elements)."""
        return self.values

    def squared_norms(self) -> Tensor:
        """One for each example."""
        return torch.linalg.vector_norm(self.values, dim=1).square()

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """The flat sum, with a weight for each example."""
        return weights @ self.values

    def take(self, examples: Tensor) -> "Whole":
        """Only these examples."""
        return Whole(self.values[examples])


@dataclass(frozen=True)
class Factored:
    """The sum over positions of an outer product, which need never be formed for one example."""

    backward: Tensor  # (examples, positions, outputs): the gradient at the layer's output
    forward: Tensor  # (examples, positions, inputs): the layer's input

    def whole(self) -> Tensor:
        """(examples, elements)."""
        return (self.backward.mT @ self.forward).flatten(1)

    def squared_norms(self) -> Tensor:
        """One for each example."""
        if self.forward.shape[1] == 1:
            return self.backward.square().sum((1, 2)) * self.forward.square().sum((1, 2))
        terms = (self.backward @ self.backward.mT) * (self.forward @ self.forward.mT)
        # Where large terms cancel, rounding could understate the norm. Allow for it.
        return terms.sum((1, 2)) + 8 * torch.finfo(terms.dtype).eps * terms.abs().sum((1, 2))

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """The flat sum, with a weight for each example."""
        weighted = self.backward * weights[:, None, None]
        return (weighted.flatten(0, 1).T @ self.forward.flatten(0, 1)).flatten()

    def take(self, examples: Tensor) -> "Factored":
        """Only these examples."""
        return Factored(self.backward[examples], self.forward[examples])


PerExample = Whole | Factored


def combine(uses: Sequence[PerExample]) -> PerExample:
    """The gradient of a parameter from each of its uses, in the form that is cheaper to clip."""
    first = uses[0]
    if len(uses) == 1 and isinstance(first, Factored):
        (_, positions, outputs), inputs = first.backward.shape, first.forward.shape[2]
        if positions == 1 or positions * (inputs + outputs) < inputs * outputs / 2:
            return first
    return Whole(sum((use.whole() for use in uses[1:]), first.whole()))


def clipped_sums(gradients: Sequence[PerExample], clip: float) -> list[Tensor]:
    """Each parameter's flat sum over examples, after cutting each example's whole norm to `clip`.

    An example whose gradient is not finite adds nothing, so a broken record spoils no weight.
    """
    norms = torch.stack([gradient.squared_norms() for gradient in gradients]).sum(0).sqrt()
    sound = norms.isfinite()
    if not sound.all():
        gradients, norms = [gradient.take(sound) for gradient in gradients], norms[sound]
    weights = (clip / norms).clamp(max=1)
    return [gradient.weighted_sum(weights) for gradient in gradients]
