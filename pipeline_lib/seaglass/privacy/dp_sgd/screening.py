"""Refuse modules for which clipping each example's gradient would not bound its influence."""

import copy
import warnings
from contextlib import suppress

import torch
from torch import Tensor, nn

from seaglass.errors import InputError
from seaglass.models.batch_norm import BatchNorm
from seaglass.models.seeding import seeded

EXAMPLES = 5


def probe_like(x: Tensor) -> Tensor:
    """Made-up examples of x's shape and type, some ending in zeros as padded sequences do."""
    values = torch.rand((EXAMPLES, *x.shape[1:]), generator=torch.Generator().manual_seed(0))
    probe = (values + 0.1 if x.is_floating_point() else values < 0.7).to(x)
    if probe.ndim > 1 and probe.shape[1] > 2:
        probe[0, -2:] = probe[2, -1:] = 0
    return probe


@torch.no_grad()
def perturbed(module: nn.Module) -> nn.Module:
    """A copy with weights as they might be in training. A layer of zeros hides all before it."""
    moved = copy.deepcopy(module)
    with seeded(0):
        for weight in (p for p in moved.parameters() if p.requires_grad):
            if weight.ndim > 1:
                weight.add_(0.3 * torch.randn_like(weight) / weight.shape[1:].numel() ** 0.5)
            else:  # upwards, as a scale may have to stay positive
                weight.add_(0.05 * (1 + torch.rand_like(weight)))
    return moved


def screen(module: nn.Module, probe: Tensor) -> None:
    """Raise an InputError that lists every fault found. Only made-up examples are run."""
    if any(nn.parameter.is_lazy(p) for p in module.parameters()):
        raise InputError("The module has lazy layers. Call it once, on zeros, before training.")
    faults = [
        f"{name or 'the module'} ({type(layer).__name__}) {fault}"
        for name, layer in module.named_modules()
        if (fault := _known_fault(layer))
    ]
    if not any(p.requires_grad for p in module.parameters()):
        faults.append("it has no parameters to train")
    if faults := faults or _observed_faults(perturbed(module), probe):
        raise InputError(f"This module cannot be trained privately: {'; '.join(faults)}.")


def _known_fault(layer: nn.Module) -> str | None:
    if isinstance(layer, BatchNorm):
        return "mixes the examples of a batch, even when frozen: use GroupNorm or LayerNorm"
    if getattr(layer, "track_running_stats", False):
        return "keeps statistics of the data: set track_running_stats=False"
    if getattr(layer, "max_norm", None) or getattr(layer, "scale_grad_by_freq", False):
        return "treats rows by how the data uses them: drop max_norm and scale_grad_by_freq"
    return None


def _same(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, 0, 0, equal_nan=True)


def _observed_faults(module: nn.Module, probe: Tensor) -> list[str]:
    working = copy.deepcopy(module).train()

    def outputs(x: Tensor) -> Tensor:
        with seeded(0), torch.no_grad():  # the same dropout each time
            try:
                found = working(x.clone())
            except (RuntimeError, IndexError, TypeError) as error:
                raise InputError(
                    f"The module fails on {x.dtype} examples of shape {tuple(x.shape[1:])}: {error}"
                ) from error
        if not isinstance(found, Tensor) or found.shape[:1] != x.shape[:1]:
            raise InputError("The module must return one tensor, with the examples on axis 0.")
        return found

    def differs(batch: Tensor, kept: int, others: Tensor) -> bool:
        """Whether an example's output changes in other company."""
        changed = others.expand_as(batch).clone()
        changed[kept] = batch[kept]
        first, second = outputs(batch)[kept], outputs(changed)[kept]
        return not torch.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True)

    mixes = differs(probe, 0, probe[0]) or differs(probe, -1, probe[-1])
    if probe.is_floating_point():  # some modules look at the batch only for outliers or gaps
        holed = probe.clone()
        holed.view(EXAMPLES, -1)[1, ::2] = torch.nan
        for batch, scale in [(probe, 1e4), (probe, -1e4), (probe, torch.nan), (holed, 2)]:
            with (
                suppress(Exception),
                warnings.catch_warnings(action="ignore"),
            ):  # it may reject them
                mixes |= differs(batch, 1, scale * probe)
    faults = ["an example's output depends on other examples, in its batch or before it"] * mixes
    after = dict(working.named_buffers()) | dict(working.named_parameters())
    return faults + [
        f"running it changes {name}, which would carry the data out without noise"
        for name, before in (*module.named_buffers(), *module.named_parameters())
        if not _same(before, after[name])
    ]
