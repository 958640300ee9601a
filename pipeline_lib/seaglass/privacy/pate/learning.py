"""What PATE's teachers and student share: their inputs, their scores and their descent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.contract import FixedEncoding
from seaglass.models.networks import BATCH_ROWS, batches, is_causal
from seaglass.models.optimisers import Optimiser
from seaglass.settings import Settings

MakeModule = Callable[[], nn.Module]
Loss = Callable[[Tensor, Tensor], Tensor]
"""From logits and labels to each subject's mean loss over its labelled steps."""


class Schedule(Settings):
    """Fixed steps of training. It never follows from private data."""

    steps: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adam", "momentum"] = "adam"
    output: Literal["vote", "scores", "value"] = "vote"
    """What a teacher gives for a question: a class, each class's logit, or a quantity."""


def as_sequences(x: NDArray, y: NDArray) -> Sequences:
    """Both are (subjects, steps, ...). An input without steps is one step: see `of_one_step`."""
    lengths = np.full(len(x), x.shape[1])
    return Sequences(x.reshape(-1, *x.shape[2:]), y.reshape(-1, *y.shape[2:]), lengths)


def of_one_step(module: nn.Module) -> nn.Module:
    """The same weights, for inputs (batch, 1, ...)."""
    return nn.Sequential(nn.Flatten(0, 1), module)


def any_row(sequences: Sequences, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each subject, whether any value in its rows is chosen."""
    in_row = chosen.any(tuple(range(1, chosen.ndim)))
    owners = np.arange(len(sequences)).repeat(sequences.lengths)
    return np.bincount(owners[in_row], minlength=len(sequences)) > 0


def with_answers(
    sequences: Sequences, rows: NDArray, answers: NDArray, by_subject: bool = False
) -> Sequences:
    """The subjects that have an answer, with the answers to these rows as their only labels."""
    y = np.full((len(sequences.x), *answers.shape[1:]), np.nan, np.float32)
    y[rows] = answers
    if by_subject:
        y = y[sequences.ends - 1].repeat(sequences.lengths, axis=0)
    return replace(sequences, y=y).take(np.flatnonzero(any_row(sequences, ~np.isnan(y))))


def learned_part(network: nn.Module) -> nn.Module:
    """The network after any fixed encoding."""
    return of_one_step(network.layers) if isinstance(network, FixedEncoding) else network


@torch.no_grad()
def encoded(network: nn.Module, sequences: Sequences) -> Sequences:
    """The inputs of `learned_part`, so that a fixed encoding is computed once."""
    if not isinstance(network, FixedEncoding) or not sequences:
        return sequences
    images = network.encode(torch.from_numpy(sequences.padded()[0])).numpy()
    return as_sequences(images[:, None], sequences.y[sequences.ends - 1, None])


def batch_of(sequences: Sequences, subjects: NDArray) -> tuple[Tensor, Tensor]:
    """The padded inputs and targets of these subjects."""
    count, steps = len(sequences), sequences.lengths[0]
    if (sequences.lengths == steps).all():  # nothing to pad, so one copy is enough
        both = np.asarray(sequences.x), sequences.y
        x, y = (a.reshape(count, steps, *a.shape[1:])[subjects] for a in both)
    else:
        x, y = sequences.take(subjects).padded()
    return torch.from_numpy(x), torch.from_numpy(y)


def small_batches(network: nn.Module, sequences: Sequences) -> Iterator[NDArray[np.int64]]:
    """Every subject once. A row may be a whole image, and a stack multiplies the memory."""
    rows = min(128 * sequences.lengths.max(), BATCH_ROWS)
    return batches(sequences.lengths, is_causal(network), rows)


def class_scores(logits: Tensor) -> Tensor:
    """Logits as (batch, steps, classes). A lone logit is the second class's, against zero."""
    logits = logits[:, None] if logits.ndim == 2 else logits
    return functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def descend(
    weights: Iterable[Tensor], losses: Callable[[], Iterator[Tensor]], schedule: Schedule
) -> Iterator[int]:
    """Take the schedule's steps, yielding the number done after each. A step's `losses` add up.

    Both optimisers treat each weight alone, so stacked networks cannot affect one another.
    """
    adam = schedule.optimiser == "adam"
    optimiser = Optimiser(weights, schedule.optimiser, schedule.learning_rate, decay=0.1 * adam)
    for step in range(schedule.steps):
        if adam:
            share = min(1, 2 * (1 - step / schedule.steps))
            optimiser.rate = share * schedule.learning_rate
        with torch.enable_grad():
            for loss in losses():
                loss.backward()
        optimiser.step()
        yield step + 1
