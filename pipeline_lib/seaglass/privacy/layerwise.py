"""Per-example gradients from one backward pass, layer by layer.

Each layer's input and the gradient at its output are kept ("book-keeping", Bu and others 2023).
Linear, convolutional and recurrent layers are handled here, and all others by Opacus.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from seaglass.privacy.gradients import Factored, Loss, PerExample, Whole, combine
from seaglass.privacy.unrolled import unrolled

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
Gradients = dict[Tensor | None, PerExample]  # by parameter; None stands for an absent bias


class Layerwise:
    """Takes over the layers of `module`, which must be a copy that nothing else uses."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        # Tensors of the forward pass, each with what turns its gradient into parameters' gradients.
        self.taps: list[tuple[Tensor, Callable[[Tensor], Gradients]]] = []
        for layer in module.modules():
            if not any(p.requires_grad for p in layer.parameters(recurse=False)):
                continue
            if type(layer) in (nn.GRU, nn.LSTM, nn.RNN):
                layer.forward = partial(unrolled, layer, self._tap_affine)
            else:
                layer.forward = partial(self._tapped, layer.forward, _rule_for(layer))

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        self.taps.clear()
        total = loss(self.module(x), y).sum()
        backward = torch.autograd.grad(total, [tap for tap, _ in self.taps], allow_unused=True)
        uses = defaultdict(list)
        with torch.no_grad():
            for (_, rule), gradient in zip(self.taps, backward, strict=True):
                for parameter, use in ({} if gradient is None else rule(gradient)).items():
                    if parameter is not None and parameter.requires_grad:
                        uses[parameter].append(use)
            return {parameter: combine(each) for parameter, each in uses.items()}

    def _tapped(self, forward: Callable, rule: Callable, x: Tensor) -> Tensor:
        output = forward(x)
        self.taps.append((output, partial(rule, x.detach())))
        return output.clone()  # the next layer may work in place

    def _tap_affine(self, output: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
        """As `_tapped`, for tensors that have their steps first."""

        def rule(gradient: Tensor) -> Gradients:
            return _affine(weight, bias, x.transpose(0, 1), gradient.transpose(0, 1))

        self.taps.append((output, rule))


def _rule_for(layer: nn.Module) -> Callable[[Tensor, Tensor], Gradients]:
    if type(layer) is nn.Linear:
        return partial(_affine, layer.weight, layer.bias)
    if isinstance(layer, Convolution) and _is_plain(layer):
        return partial(_convolution, layer)
    return _left_to_opacus(layer)


def _is_plain(layer: Convolution) -> bool:
    return (
        type(layer) in (nn.Conv1d, nn.Conv2d, nn.Conv3d)
        and layer.groups == 1
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )


def _affine(weight: Tensor, bias: Tensor | None, x: Tensor, gradient: Tensor) -> Gradients:
    x, gradient = (t.reshape(len(t), -1, t.shape[-1]) for t in (x, gradient))
    return {weight: Factored(gradient, x), bias: Whole(gradient.sum(1))}


def _convolution(layer: Convolution, x: Tensor, gradient: Tensor) -> Gradients:
    """A convolution is an affine layer on the patches of its input."""
    if any(layer.padding):
        x = functional.pad(x, [int(side) for side in reversed(layer.padding) for _ in range(2)])
    axes = range(2, x.ndim)
    for axis, size, stride, gap in zip(
        axes, layer.kernel_size, layer.stride, layer.dilation, strict=True
    ):
        x = x.unfold(axis, (size - 1) * gap + 1, stride)[..., ::gap]
    gradient = gradient.flatten(2)
    patches = x.permute(0, 1, *(axis + len(axes) for axis in axes), *axes)
    patches = patches.reshape(len(x), -1, gradient.shape[2])
    return _affine(layer.weight, layer.bias, patches.mT, gradient.mT)


def _left_to_opacus(layer: nn.Module) -> Callable[[Tensor, Tensor], Gradients]:
    from opacus.grad_sample import GradSampleModule, functorch

    sampler = GradSampleModule.GRAD_SAMPLERS.get(type(layer))
    if sampler is None:
        functorch.prepare_layer(layer)
        sampler = functorch.ft_compute_per_sample_gradient
    own = set(layer.parameters(recurse=False))  # its children have taps of their own

    def rule(x: Tensor, gradient: Tensor) -> Gradients:
        found = sampler(layer, [x], gradient.contiguous())
        return {p: Whole(each.reshape(len(x), -1)) for p, each in found.items() if p in own}

    return rule
