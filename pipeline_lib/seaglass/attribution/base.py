"""The base that all games share: the output for a sequence of reference rows."""

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent import carry
from seaglass.attribution.subjects import Subjects

CHECKED_CUTS = 4


def reference_outputs(
    network: Network, subjects: Subjects, subject: NDArray, step: NDArray, carried: bool = False
) -> NDArray:
    """(predictions, outputs): those of these subjects at these steps, with every player absent.

    `carried` says that the model has a `Trace`. Subjects that share a reference share one run.
    """
    if subjects.shares_reference:
        subject = np.zeros_like(subject)
    steps, background = int(step.max()) + 1, subjects.reference.shape[1]
    wanted, place = np.unique(subject * steps + step, return_inverse=True)
    subject, step = np.divmod(wanted, steps)
    distinct, sequence = np.unique(subject, return_inverse=True)
    total, size = np.zeros((len(wanted), network.outputs)), steps * subjects.x.shape[2]
    for block in blocks(len(distinct), size * background):
        chosen, some = distinct[block], slice(*sequence.searchsorted([block.start, block.stop]))
        for references in blocks(background, size * len(chosen)):
            rows = subjects.reference[chosen, references]
            x = subjects.x[chosen, None, :steps].repeat(rows.shape[1], axis=1)
            x[..., : rows.shape[2]] = rows[:, :, None]
            runs = (sequence[some, None] - block.start) * rows.shape[1] + np.arange(rows.shape[1])
            at = step[some].repeat(rows.shape[1])
            y = _outputs_at(network, x.reshape(-1, *x.shape[2:]), runs.ravel(), at, carried)
            total[some] += y.reshape(*runs.shape, -1).sum(axis=1)
    return total[place] / background


def _outputs_at(
    network: Network, x: NDArray, sequence: NDArray, step: NDArray, carried: bool
) -> NDArray:
    """In one pass over each sequence, unless a few cuts show that its later rows matter."""
    if network.per_step or (carried and network.reach_past_state is Reach.NO):
        lengths = np.zeros(len(x), int)
        np.maximum.at(lengths, sequence, step + 1)
        y = _in_one_pass(network, x, lengths)[sequence, step]
        some = np.unique(np.linspace(0, len(step) - 1, CHECKED_CUTS).astype(int))
        cut = network.last(x, sequence[some], step[some] + 1)
        if network.agree(y[some, None], cut[:, None], slack=4):
            return network.linked(y)
    return network.linked(network.last(x, sequence, step + 1))


def _in_one_pass(network: Network, x: NDArray, lengths: NDArray) -> NDArray:
    """(sequences, steps, outputs), before the link."""
    if not network.per_step:
        return carry.run(network, x, lengths).outputs
    y = np.zeros((*x.shape[:2], network.outputs))
    for batch, steps in network.batches(lengths):
        y[batch, :steps] = network.raw(x[batch, :steps])
    return y
