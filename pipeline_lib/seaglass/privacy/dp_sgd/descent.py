"""The DP-SGD loop: sample, clip, add noise, step."""

import copy
import warnings
from collections.abc import Callable

from torch import Tensor, nn

from seaglass.models.optimisers import Optimiser
from seaglass.privacy.dp_sgd.clipping import Clipper
from seaglass.privacy.dp_sgd.examples import ExampleSampler, UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.losses import screened_loss
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.dp_sgd.routes import trainable
from seaglass.privacy.noise import normal, secret_generator

EpochCallback = Callable[[int, nn.Module], None]  # the epochs that have ended, the model so far
AVERAGED = 0.2  # the share of the steps so far that the weights' moving average spans


def descend(
    module: nn.Module,
    examples: ExampleSampler | UnitSampler,
    loss: Loss,
    plan: DpSgdPlan,
    on_epoch: EpochCallback | None = None,
) -> nn.Module:
    """A trained copy of `module`, in eval mode. It costs `plan.mechanism`, and nothing else."""
    clipper = Clipper(module, examples.like)
    loss = screened_loss(loss, clipper.made_up_outputs, examples.labels_like)
    weights, mean = clipper.weights, clipper.weights.clone()
    optimiser = Optimiser([weights], plan.optimiser, plan.learning_rate)
    for epoch in range(plan.epochs):
        # Dropout's masks go by place in the batch, so they must be as secret as the sample.
        # A warning could tell of one example.
        with secret_generator(), warnings.catch_warnings(action="ignore"):
            for step in range(plan.after(epoch).repeats, plan.after(epoch + 1).repeats):
                weights.grad = _noisy_gradient(clipper, examples, loss, plan)
                optimiser.step()
                mean.lerp_(weights, 1 / (1 + AVERAGED * step) if plan.optimiser == "adam" else 1)
        if on_epoch:
            on_epoch(epoch + 1, _with_weights(module, mean))
    return _with_weights(module, mean)


def _noisy_gradient(
    clipper: Clipper, examples: ExampleSampler | UnitSampler, loss: Loss, plan: DpSgdPlan
) -> Tensor:
    """An empty sample is noised and counted like any other."""
    total = normal(len(clipper.weights), plan.mechanism.noise * plan.clip)
    total = total.to(clipper.weights.device)
    for x, y in examples.sample(plan.mechanism.rate):
        total += clipper.clipped_sum(x, y, loss, plan.clip)
    return total.to(clipper.weights.dtype).div_(plan.divisor)


def _with_weights(module: nn.Module, weights: Tensor) -> nn.Module:
    """A copy that never saw an example, so nothing that a layer keeps of one can leave with it."""
    result = copy.deepcopy(module).eval()
    parameters = trainable(result)
    for parameter, values in zip(
        parameters, weights.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.detach().copy_(values.view(parameter.shape))
    return result
