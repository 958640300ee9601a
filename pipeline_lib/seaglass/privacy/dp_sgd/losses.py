"""Losses for DP-SGD. One that saw a whole batch would let an example move the others' gradients."""

import copy
import warnings
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from seaglass.errors import InputError
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.gradients import Loss


@dataclass(frozen=True)
class Separable:
    """One of Seaglass's own losses, which are tested to treat each example of a batch alone."""

    loss: Loss

    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The loss of these outputs against their targets."""
        return self.loss(outputs, y)


def each_loss(loss: Loss, outputs: Tensor, y: Tensor) -> Tensor:
    """Each example's loss, from its own output and label."""
    if isinstance(loss, Separable):
        return loss(outputs, y)

    def one(output: Tensor, label: Tensor) -> Tensor:
        return loss(output[None], label[None]).sum()

    try:
        return torch.vmap(one, randomness="different")(outputs, y)
    except RuntimeError:  # vmap cannot follow a loss that branches on values
        return torch.stack([one(*example) for example in zip(outputs, y, strict=True)])


def screened_loss(loss: Loss, outputs: Tensor, like: Tensor) -> Loss:
    """`loss` in a form that suits one example, tried on made-up outputs and labels.

    Training skips an example that fails, in silence, so a loss that always fails must show here.
    Only the shape and type of `like`, a batch of labels, are read.
    """
    if isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) and loss.weight is not None:
        loss = copy.copy(loss)
        loss.reduction = "sum"  # their mean divides by the class weight, which would cancel
    failures = []
    for form in (loss, partial(_of_two_copies, loss)):
        found = []
        for label in (0, 1):
            try:
                found.append(_gradients(form, outputs, like.new_full((1, *like.shape[1:]), label)))
            except InputError:
                raise
            except Exception as error:
                failures.append(error)
        if found:
            if (torch.cat(found).abs() < 1e-6).all():
                _refuse_if_comparing(form, outputs, like)
                warnings.warn(
                    "The loss has no gradient on made-up examples, so it may learn nothing. "
                    "It sees one example at a time.",
                    stacklevel=8,
                )
            return form
    raise InputError(
        f"The loss fails on one example, with outputs of shape {(1, *outputs.shape[1:])} and "
        f"{like.dtype} labels of shape {(1, *like.shape[1:])}: {failures[0]}"
    ) from failures[0]


def _refuse_if_comparing(loss: Loss, outputs: Tensor, like: Tensor) -> None:
    """For a loss that is flat on single examples, as a hinge may be by chance.

    A sum over examples would be flat on their batch too. One that is not compares them.
    """
    spread = torch.cat([outputs.detach() + shift for shift in (-3, 0, 3)])
    labels = like.new_zeros(len(spread), *like.shape[1:])
    labels[::2] = 1
    try:
        together = _gradient(loss, spread, labels).abs().max()
        pairs = zip(spread.split(1), labels.split(1), strict=True)
        alone = torch.cat([_gradient(loss, *pair) for pair in pairs]).abs().max()
    except Exception:  # it need not take a batch
        return
    if alone < 1e-3 * together:
        raise InputError(
            "The loss compares examples, as Cox's does, and has no gradient on one alone. DP-SGD "
            "gives it one at a time, so it would learn nothing. Use a loss of each example's own "
            "output and label, such as a discrete-time hazard's."
        )


def _of_two_copies(loss: Loss, outputs: Tensor, y: Tensor) -> Tensor:
    """For a loss that calls `squeeze()`, and so loses the axis of a batch of one."""
    found = loss(torch.cat([outputs, outputs]), torch.cat([y, y]))
    return found[0] if found.ndim else found


@torch.enable_grad()
def _gradient(loss: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
    outputs = outputs.detach().requires_grad_()
    with seeded(0):
        value = loss(outputs.clone(), labels.clone()).sum()
    return torch.autograd.grad(value + 0 * outputs.sum(), outputs)[0]


def _gradients(loss: Loss, outputs: Tensor, label: Tensor) -> Tensor:
    first, again = (
        torch.cat([_gradient(loss, one, label) for one in outputs.split(1)]) for _ in range(2)
    )
    if not torch.allclose(first, again, equal_nan=True):
        raise InputError(
            "The loss remembers earlier examples, so one could move the others' gradients. "
            "Make it a function of its two arguments alone."
        )
    return first
