"""The training loop without privacy: AdamW, averaged weights and early stopping."""

import copy
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences, pad
from seaglass.errors import InputError
from seaglass.models.architectures import architecture
from seaglass.models.batch_norm import steady_batch_norms
from seaglass.models.devices import best_device
from seaglass.models.loss import step_losses, step_weights
from seaglass.models.networks import batches, may_pad, parts_of_batch, run_on
from seaglass.models.optimisers import Optimiser
from seaglass.settings import Training

EpochCallback = Callable[[int, dict[str, float]], None]

PATIENCE_EPOCHS = 2
PATIENCE_UPDATES = 200  # so that small cohorts, whose epochs are short, get as long to improve
LEAST_GAIN = 1e-3  # of the validation loss, relative


def fit(
    network: nn.Module,
    train: Sequences,
    validation: Sequences | None,
    label: Label,
    training: Training,
    on_epoch: EpochCallback | None = None,
) -> nn.Module:
    """The weights with the least validation loss, or the last ones; on the CPU, in eval mode.

    `on_epoch` gets each epoch's losses, and as `kept_epoch` the one whose weights are best so far.
    Randomness comes from torch's generator: call it within `seeded`.
    """
    device = best_device()
    network = network.to(device).train()
    usual = architecture(training.architecture).optimisation(training)
    rate = training.learning_rate or usual.learning_rate
    optimiser = Optimiser(network.parameters(), usual.optimiser, rate, usual.decay)
    batch_size = training.batch_size or usual.batch_size or _batch_size(len(train))
    weights = step_weights(train, label.by_subject)
    updates_an_epoch = math.ceil(len(train) / batch_size)
    patience = max(PATIENCE_EPOCHS, math.ceil(PATIENCE_UPDATES / updates_an_epoch))

    def towards(mean: Tensor, now: Tensor, updates: Tensor | int) -> Tensor:
        """The average spans a quarter of the updates before this epoch, and at most 50."""
        has_a_mean = now.is_floating_point() and now.isfinite().all()  # not a count, nor a mask
        before = int(updates) // updates_an_epoch * updates_an_epoch
        return mean.lerp(now, 1 / min(50, 1 + before / 4)) if has_a_mean else now

    # Buffers are averaged too, as they hold what a layer such as BatchNorm has learnt.
    averaged = AveragedModel(network, device, avg_fn=towards, use_buffers=True).eval()
    best = average = averaged.module
    least, gained_at, kept = math.inf, 0, 0

    for epoch in range(training.epochs):
        total = 0.0
        with steady_batch_norms(network):
            for subjects in _shuffled(train.lengths, batch_size, by_rows=not label.by_subject):
                for part in parts_of_batch(network, train, subjects, may_pad(network)):
                    loss = _total_loss(network, train.take(part), label, weights)
                    (loss / batch_size).backward()
                    total += loss.item()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
                averaged.update_parameters(network)
        if not math.isfinite(total):
            raise InputError("Training diverged. Lower `learning_rate`.")
        losses = {"train_loss": total / len(train)}
        if validation:
            losses["validation_loss"] = held_out = mean_loss(average, validation, label)
            if held_out < least * (1 - LEAST_GAIN):
                gained_at = epoch
            if held_out < least:
                best, least, kept = copy.deepcopy(average), held_out, epoch
        if on_epoch:
            on_epoch(epoch, losses | {"kept_epoch": epoch if best is average else kept})
        if validation and epoch - gained_at >= patience:
            break
    return best.cpu()


@torch.no_grad()
def mean_loss(network: nn.Module, sequences: Sequences, label: Label) -> float:
    """The mean loss of the labels, weighted as in training."""
    groups = batches(sequences.lengths, may_pad(network))
    weights = step_weights(sequences, label.by_subject)
    losses = (_total_loss(network, sequences.take(group), label, weights) for group in groups)
    return sum(loss.item() for loss in losses) / len(sequences)


def _total_loss(network: nn.Module, batch: Sequences, label: Label, weights: NDArray) -> Tensor:
    logits = run_on(network, batch)
    if logits.ndim == 2:  # one output a sequence
        labels, shares = batch.y[batch.ends - 1], batch.weights()[batch.ends - 1]
    else:
        labels = pad(batch.y, batch.lengths, np.nan)
        shares = pad(batch.weights(), batch.lengths) * weights[: labels.shape[1]]
    y = torch.from_numpy(labels).to(logits.device)
    weight = torch.from_numpy(shares).to(y) * ~y.isnan()
    return (step_losses(logits, y.nan_to_num(), label.task) * weight).sum()


def _batch_size(subjects: int) -> int:
    least = min(16, math.ceil(subjects / 8))  # even a small cohort gets several updates an epoch
    return int(np.clip(subjects // 40, least, 128))


def _shuffled(lengths: NDArray, size: int, by_rows: bool) -> Iterator[NDArray[np.int64]]:
    """Random batches whose lengths are within a factor of two, so that little is padding.

    Each has `size` subjects or, `by_rows`, as many rows as that many subjects have on average.
    """
    shuffled = torch.randperm(len(lengths)).numpy()
    order = shuffled[np.argsort(np.log2(lengths[shuffled]).astype(int), kind="stable")]
    shares = lengths[order] / lengths.mean() if by_rows else np.ones(len(order))
    found = np.split(order, 1 + np.flatnonzero(np.diff((shares.cumsum() - shares) // size)))
    for place in torch.randperm(len(found)):
        yield found[place]
