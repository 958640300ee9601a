"""DP-SGD for a user's module and arrays."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import ValidationError
from torch import Tensor, nn
from torch.nn import functional

from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.dp_sgd.descent import EpochCallback
from seaglass.privacy.dp_sgd.examples import ExampleSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.options import CLIP, Descent
from seaglass.privacy.dp_sgd.pipeline import run_dp_sgd
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.dp_sgd.tokens import Embedding
from seaglass.privacy.run import PrivateRun
from seaglass.settings import OptimiserKind

NOMINAL_EPSILON = 5.0  # sets the defaults where the noise is given instead of ε


@dataclass(frozen=True)
class PrivateTraining:
    """All of it may be published."""

    model: nn.Module
    epsilon: float
    delta: float
    mechanisms: list[Mechanism]
    plan: DpSgdPlan


def train_dp_sgd(
    module: nn.Module,
    x: ArrayLike | Tensor,
    y: ArrayLike | Tensor,
    *,
    epsilon: float | None = None,
    delta: float = 1e-5,
    epochs: int | None = None,
    batch_size: int | None = None,
    size: int | None = None,
    clip: float = CLIP,
    noise_multiplier: float | None = None,
    optimiser: OptimiserKind = "adam",
    learning_rate: float | None = None,
    loss: Loss | None = None,
    on_epoch: EpochCallback | None = None,
) -> PrivateTraining:
    """Train a copy of `module`, (ε, δ)-private for adding or removing one example (x[i], y[i]).

    An example on which the module or the loss fails adds nothing, silently. No ledger is charged.

    Args:
        module: It must hold nothing fitted on the private data.
        x, y: The examples and their labels, along the first axis.
        epsilon: The privacy budget ε, which is never exceeded. Give this or `noise_multiplier`.
        delta: The guarantee's δ. Keep it well below 1 / the number of examples.
        epochs, batch_size, learning_rate: By default they follow from ε and the size.
        size: A public, rough number of examples. Without it a noisy count is paid for within ε.
        clip: The greatest length of one example's gradient.
        noise_multiplier: The noise, in clips. The result has the ε that follows from it.
        optimiser: "adam" with averaged weights, "momentum" or "sgd".
        loss: `loss(outputs, y)` sees one example at a time, as a batch of one. By default integer
            labels mean cross-entropy on logits, and others squared error.
        on_epoch: `on_epoch(epochs, model)` gets the model so far, which ε covers too.

    Returns:
        The trained `model`, the `epsilon` and `delta` that it cost, and the `plan` that was
        followed. All of it may be published.
    """
    if (epsilon is None) == (noise_multiplier is None):
        raise InputError("Give either epsilon or noise_multiplier.")
    budget = NOMINAL_EPSILON if epsilon is None else epsilon
    check_budget(budget, delta)
    if (size is not None and size < 1) or not 0 <= (noise_multiplier or 0) < np.inf:
        raise InputError("size must be at least 1, and noise_multiplier finite and at least 0.")
    try:
        descent = Descent(
            epochs=epochs,
            batch_size=batch_size,
            clip=clip,
            optimiser=optimiser,
            learning_rate=learning_rate,
        )
    except ValidationError as error:
        raise InputError(str(error)) from None
    examples = _examples(module, x, y)

    run = PrivateRun(budget, delta, strict=noise_multiplier is None)
    model, plan = run_dp_sgd(
        run,
        size or run.count(len(examples.x)),
        module,
        examples,
        loss or Separable(default_losses),
        descent,
        noise=noise_multiplier,
        on_epoch=on_epoch,
    )
    return PrivateTraining(model, run.spent, delta, run.mechanisms, plan)


def default_losses(outputs: Tensor, y: Tensor) -> Tensor:
    """Each example's mean loss. Outputs at every step, against one label, count at the last.

    A label that is NaN, or no class of the module's, adds nothing: an error would betray it.
    """
    if outputs.ndim == 3 and y.ndim == 1:
        outputs = outputs[:, -1]
    if outputs.numel() == y.numel():
        outputs = outputs.reshape(y.shape)
    elif y.ndim == 2 and outputs.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.is_floating_point() and outputs.shape == y.shape:
        known = y.isfinite()
        losses = (outputs - y.where(known, 0)).square()
    elif outputs.shape == y.shape:  # one logit, for two classes
        known = (y == 0) | (y == 1)
        losses = functional.binary_cross_entropy_with_logits(
            outputs, (y == 1).to(outputs.dtype), reduction="none"
        )
    elif not y.is_floating_point() and outputs.shape[:-1] == y.shape:
        known = (y >= 0) & (y < outputs.shape[-1])
        losses = -outputs.log_softmax(-1).gather(-1, (y * known)[..., None])[..., 0]
    else:
        raise InputError(
            f"An example's output has shape {tuple(outputs.shape[1:])}, which does not fit its "
            f"{y.dtype} label of shape {tuple(y.shape[1:])}. Give classes as integers, or a loss."
        )
    losses, known = (t.reshape(len(y), -1) for t in (losses, known))
    return (losses * known).sum(1) / known.sum(1).clamp(min=1)


def _examples(module: nn.Module, x: ArrayLike | Tensor, y: ArrayLike | Tensor) -> ExampleSampler:
    weights = next(module.parameters(), torch.zeros(0))
    embeds = any(isinstance(layer, Embedding) for layer in module.modules())

    def tensor(values: ArrayLike | Tensor, keep_integers: bool) -> Tensor:
        found = values.detach() if isinstance(values, Tensor) else torch.tensor(np.array(values))
        integers = keep_integers and not found.is_floating_point()
        return found.to(weights.device, torch.int64 if integers else weights.dtype)

    try:
        examples = ExampleSampler(tensor(x, embeds), tensor(y, True))
    except (TypeError, ValueError):
        raise InputError("x and y must be arrays of numbers.") from None
    if not examples.x.ndim or examples.x.shape[:1] != examples.y.shape[:1]:
        raise InputError("x and y must have one example, and its label, at each place on axis 0.")
    return examples
