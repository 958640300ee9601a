"""Opacus's per-example gradients, for layers that have no rule of ours.

Its registry of samplers is no documented interface, so it is used only here, and
tests/privacy/test_opacus_samplers.py says when it has changed.
"""

from collections.abc import Callable

from torch import Tensor, nn

from seaglass.privacy.dp_sgd.gradients import PerExample, Whole


def opacus_rule(layer: nn.Module) -> Callable[[Tensor, Tensor], dict[Tensor | None, PerExample]]:
    """From a batch's inputs and the gradient at its outputs, those of the layer's parameters."""
    from opacus.grad_sample import GradSampleModule, functorch

    sampler = GradSampleModule.GRAD_SAMPLERS.get(type(layer))
    if sampler is None:
        functorch.prepare_layer(layer)  # NotImplementedError, for a layer with buffers
        sampler = functorch.ft_compute_per_sample_gradient
    own = set(layer.parameters(recurse=False))  # its children have taps of their own

    def rule(x: Tensor, gradient: Tensor) -> dict[Tensor | None, PerExample]:
        found = sampler(layer, [x], gradient.contiguous())
        return {p: Whole(each.reshape(len(x), -1)) for p, each in found.items() if p in own}

    return rule
