"""Shifting a network's logits so that its mean prediction is right at every elapsed time."""

import numpy as np
import torch
from torch import Tensor

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.running import ELAPSED_PIECES
from seaglass.models.loss import step_losses
from seaglass.models.networks import logits_of
from seaglass.settings import Task

PRIOR = 5.0  # the loss for a squared change of offset, so that a few rows cannot bend the curve


def start_at_usual_label(network: Blend, train: Sequences, task: Task) -> None:
    """Fit `network.offsets` as if it were all there is, so that training begins from that curve."""
    _shift(network, torch.zeros(len(train.y), network.offsets.shape[1]), [train], task)


def calibrate(network: Blend, parts: list[Sequences], task: Task) -> None:
    """Fit `network.offsets` to these parts' labelled rows. The network is in eval mode.

    Training rows count too: a mean hardly overfits, and validation alone has few rows at each time.
    """
    _shift(network, torch.cat([logits_of(network, part) for part in parts]), parts, task)


def _shift(network: Blend, logits: Tensor, parts: list[Sequences], task: Task) -> None:
    y = torch.from_numpy(np.concatenate([part.y for part in parts]))
    time = torch.from_numpy(np.concatenate([part.times() for part in parts])) / network.clock.unit
    logits, time, y = (each[~y.isnan()] for each in (logits, time, y))
    times, place = time.unique(return_inverse=True)
    pieces = network.clock.pieces(times, times)[:, :ELAPSED_PIECES]
    offsets = torch.zeros_like(network.offsets, requires_grad=True)
    optimiser = torch.optim.LBFGS([offsets], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        shifted = logits + (offsets[0] + pieces @ offsets[1:]).index_select(0, place)
        total = step_losses(shifted, y, task).sum() + PRIOR * offsets[1:].square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    network.offsets += offsets.detach()
