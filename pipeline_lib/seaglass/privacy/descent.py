"""The DP-SGD loop: sample, clip, add noise, step."""

import copy
import secrets
from collections.abc import Callable

import torch
from torch import Tensor, nn

from seaglass.models.seeding import seeded
from seaglass.privacy.clipping import Clipper, trainable
from seaglass.privacy.examples import Arrays, Subjects
from seaglass.privacy.gradients import Loss
from seaglass.privacy.noise import standard_normal
from seaglass.privacy.plan import Plan

EpochCallback = Callable[[int, nn.Module], None]  # the epochs that have ended, the model so far
AVERAGED = 0.2  # the share of the steps so far that the weights' moving average spans


def descend(
    module: nn.Module,
    examples: Arrays | Subjects,
    loss: Loss,
    plan: Plan,
    on_epoch: EpochCallback | None = None,
) -> nn.Module:
    """A trained copy of `module`, in eval mode. It costs `plan.mechanism`, and nothing else."""
    clipper = Clipper(module, examples.like)
    # The result never sees an example, so nothing that a layer keeps of one can leave with it.
    result = copy.deepcopy(module).eval()
    optimiser = _optimiser(clipper.parameters, plan)
    for epoch in range(plan.epochs):
        # Dropout's masks go by place in the batch, so they must be as secret as the sample.
        with seeded(secrets.randbits(63)), torch.enable_grad():
            for step in range(plan.after(epoch).repeats, plan.after(epoch + 1).repeats):
                _set_noisy_gradients(clipper, examples, loss, plan)
                optimiser.step()
                pull = 1 / (1 + AVERAGED * step) if plan.optimiser == "adam" else 1
                for mean, weight in zip(trainable(result), clipper.parameters, strict=True):
                    mean.detach().lerp_(weight.detach(), pull)
        if on_epoch:
            on_epoch(epoch + 1, copy.deepcopy(result))
    return result


def _set_noisy_gradients(
    clipper: Clipper, examples: Arrays | Subjects, loss: Loss, plan: Plan
) -> None:
    """An empty sample is noised and counted like any other."""
    sizes = [parameter.numel() for parameter in clipper.parameters]
    noisy = torch.from_numpy(standard_normal(sum(sizes))) * (plan.mechanism.noise * plan.clip)
    totals = noisy.to(clipper.parameters[0].device).split(sizes)
    for x, y in examples.sample(plan.mechanism.rate):
        clipper.add(totals, x, y, loss, plan.clip)
    for parameter, total in zip(clipper.parameters, totals, strict=True):
        parameter.grad = (total / plan.divisor).to(parameter.dtype).view(parameter.shape)


def _optimiser(parameters: list[Tensor], plan: Plan) -> torch.optim.Optimizer:
    if plan.optimiser == "adam":
        return torch.optim.Adam(parameters, plan.learning_rate)
    momentum = 0.9 if plan.optimiser == "momentum" else 0
    return torch.optim.SGD(parameters, plan.learning_rate, momentum=momentum)
