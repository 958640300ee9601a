"""Per-example gradients from one backward pass, layer by layer.

Each layer's input and the gradient at its output are kept ("book-keeping", Bu and others 2023).
Linear, convolutional and recurrent layers are handled here, and all others by Opacus.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import functional

from seaglass.privacy.dp_sgd.gradients import Factored, Loss, PerExample, Whole, combine
from seaglass.privacy.dp_sgd.losses import each_loss
from seaglass.privacy.dp_sgd.opacus_samplers import opacus_rule
from seaglass.privacy.dp_sgd.unrolled import unrolled

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
Shape = tuple[int, ...]
Gradients = dict[Tensor | None, PerExample]  # by parameter; None stands for an absent bias
# These treat a batch's axis alike whatever it holds, so made-up examples show all that they do.
FIXED_WIRING = ("torch.nn.", "seaglass.models.")


class Tap(NamedTuple):
    """A point of the forward pass."""

    edge: GradientEdge
    rule: Callable[[Tensor], Gradients]  # from the gradient there, with its examples on axis 0
    by_example: Callable[[Tensor], Tensor]  # puts them on that axis


class Layerwise:
    """Takes over the layers of `module`, which must be a copy that nothing else uses.

    It is right only while each example keeps its place in the batch. A user's own `forward` may
    move them for some inputs alone, by sorting on length for one, so it is checked on every batch.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.taps: list[Tap] = []
        self.checked = not all(
            type(m).__module__.startswith(FIXED_WIRING) for m in module.modules()
        )
        for layer in module.modules():
            if any(p.requires_grad for p in layer.parameters(recurse=False)):
                layer.forward = self._tapped_forward(layer)

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        """Each example's gradients, from the layers' inputs and one backward pass."""
        self.taps.clear()
        losses = each_loss(loss, self.module(x), y)
        backward = self._backward(losses, torch.ones_like(losses), again=self.checked)
        if self.checked:
            self._check_places(losses, [gradient for _, gradient in backward])
        uses = defaultdict(list)
        with torch.no_grad():
            for tap, gradient in backward:
                for parameter, use in tap.rule(gradient).items():
                    if parameter is not None and parameter.requires_grad:
                        uses[parameter].append(use)
            return {parameter: combine(each) for parameter, each in uses.items()}

    def _backward(
        self, losses: Tensor, weights: Tensor, again: bool = False
    ) -> list[tuple[Tap, Tensor]]:
        """The gradient of the weighted losses at each tap that they depend on."""
        edges = [tap.edge for tap in self.taps]
        found = torch.autograd.grad(losses, edges, weights, retain_graph=again, allow_unused=True)
        pairs = zip(self.taps, found, strict=True)
        return [(tap, tap.by_example(gradient)) for tap, gradient in pairs if gradient is not None]

    def _check_places(self, losses: Tensor, gradients: list[Tensor]) -> None:
        """Weighting an example's loss must scale the gradients at its own place, and no others."""
        weights = torch.logspace(0, 1, len(losses)).to(losses)
        plain = _norms(gradients)
        weighted = _norms([gradient for _, gradient in self._backward(losses, weights)])
        rounding = 1e-3 * plain + 1e-6 * plain.amax(0) + 1e-12
        if plain.shape[1:] != losses.shape or ((weighted / weights - plain).abs() > rounding).any():
            raise RuntimeError("The module moves or mixes the examples of this batch.")

    def _tapped_forward(self, layer: nn.Module) -> Callable:
        if isinstance(layer, nn.RNNBase) and type(layer) in (nn.GRU, nn.LSTM, nn.RNN):
            return partial(unrolled, layer, self._tap_steps)
        if type(layer) is nn.Linear:
            return partial(self._linear, layer)
        if isinstance(layer, Convolution) and _is_plain(layer):
            return partial(self._convolution, layer)
        return partial(self._other, layer.forward, opacus_rule(layer))

    def _tap(self, output: Tensor, rule: Callable, by_example: Callable = lambda g: g) -> Tensor:
        """`output` must be no view: a later change in place would then pass its edge by."""
        self.taps.append(Tap(get_gradient_edge(output), rule, by_example))
        return output

    def _linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        output = functional.linear(x.flatten(0, -2), layer.weight, layer.bias)
        rule = partial(_affine, layer.weight, layer.bias, x)
        self._tap(output, rule, lambda gradient: gradient.unflatten(0, x.shape[:-1]))
        return output.unflatten(0, x.shape[:-1])

    def _convolution(self, layer: Convolution, x: Tensor) -> Tensor:
        """An affine layer on the input's patches, which the gradient needs anyway."""
        assert not isinstance(layer.padding, str)
        window = layer.kernel_size, layer.stride, layer.dilation, layer.padding
        places = _patch_places(x.shape[1:], *window).to(x.device)
        patches = x.flatten(1).gather(1, places.flatten().clamp(min=0).expand(len(x), -1))
        if any(layer.padding):
            patches *= (places.flatten() >= 0).to(x.dtype)
        patches = patches.view(len(x), len(places), -1)
        output = torch.bmm(layer.weight.flatten(1).expand(len(x), -1, -1), patches)
        if layer.bias is not None:
            output += layer.bias[:, None]

        def rule(gradient: Tensor) -> Gradients:
            return _affine(layer.weight, layer.bias, patches.mT, gradient.mT)

        return self._tap(output, rule).unflatten(2, places.shape[1:])

    def _other(self, forward: Callable, rule: Callable, x: Tensor) -> Tensor:
        return self._tap(forward(x).clone(), partial(rule, x.detach()))

    def _tap_steps(self, output: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
        """For an affine map inside a recurrent layer, whose tensors have their steps first."""
        rule = partial(_affine, weight, bias, x.transpose(0, 1))
        self._tap(output, rule, lambda gradient: gradient.transpose(0, 1))


def _norms(gradients: list[Tensor]) -> Tensor:
    """(taps, examples)."""
    return torch.stack([torch.linalg.vector_norm(g.reshape(len(g), -1), dim=1) for g in gradients])


def _is_plain(layer: Convolution) -> bool:
    return (
        type(layer) in (nn.Conv1d, nn.Conv2d, nn.Conv3d)
        and layer.groups == 1
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )


def _affine(weight: Tensor, bias: Tensor | None, x: Tensor, gradient: Tensor) -> Gradients:
    x, gradient = (t.reshape(len(x), -1, t.shape[-1]) for t in (x, gradient))
    return {weight: Factored(gradient, x), bias: Whole(gradient.sum(1))}


@lru_cache(maxsize=64)
def _patch_places(
    shape: Shape, kernel: Shape, stride: Shape, dilation: Shape, padding: Shape
) -> Tensor:
    """(patch size, *output's sides): where each patch's values lie in one flattened example.

    Padding lies at −1.
    """
    places = torch.arange(math.prod(shape)).view(shape)
    places = functional.pad(places, [side for side in padding[::-1] for _ in range(2)], value=-1)
    sides = range(1, len(shape))
    for axis, size, step, gap in zip(sides, kernel, stride, dilation, strict=True):
        places = places.unfold(axis, (size - 1) * gap + 1, step)[..., ::gap]
    within = [axis + len(sides) for axis in sides]
    return places.permute(0, *within, *sides).flatten(0, len(sides)).contiguous()
