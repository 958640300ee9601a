"""Losses: weighted by step in plain training, and by subject in private training."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seaglass.data.sequences import Sequences, row_numbers
from seaglass.settings import Task


def step_losses(logits: Tensor, y: Tensor, task: Task) -> Tensor:
    """The loss of each label in `y`. The logits have one more axis, for the outputs."""
    if task == "multiclass":
        return functional.cross_entropy(logits.movedim(-1, 1), y.long(), reduction="none")
    if task == "binary":
        return functional.binary_cross_entropy_with_logits(logits[..., 0], y, reduction="none")
    return (logits[..., 0] - y).square()


def step_weights(sequences: Sequences, by_subject: bool) -> NDArray[np.float32]:
    """The weight of a label at each step, such that the average subject's weights total 1.

    It is the same for all subjects. If it followed from their lengths, which are not yet known
    at that step, predictions would lean towards the labels of short ones.
    A label `by_subject` weighs more on later steps, which know more.
    """
    lengths = sequences.lengths
    if not by_subject:
        labels = max(1, int(np.count_nonzero(~np.isnan(sequences.y))))
        return np.full(lengths.max(), len(lengths) / labels, np.float32)
    steps = row_numbers(np.zeros_like(lengths), lengths)
    shares = (steps + 1) / (lengths * (lengths + 1) / 2).repeat(lengths)
    return (np.bincount(steps, shares) / np.bincount(steps)).astype(np.float32)


def subject_losses(logits: Tensor, y: Tensor, task: Task, by_subject: bool = False) -> Tensor:
    """Each subject's mean loss over its labelled steps; 0 for one that has none.

    `y` is (subjects, steps), NaN where unlabelled. Logits without a steps axis belong to the last,
    so their batch must have no padding.
    A label `by_subject` repeats on every step, and weighs more on later ones, which know more.
    """
    if logits.ndim == 2:
        logits, y = logits[:, None], y[:, -1:]
    labelled = ~y.isnan()
    losses = step_losses(logits, y.nan_to_num(), task)
    weights = labelled.cumsum(1) * labelled if by_subject else labelled
    return (losses * weights).sum(1) / weights.sum(1).clamp(min=1)
