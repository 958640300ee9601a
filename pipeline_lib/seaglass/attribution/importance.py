"""Instance importance: how much each step matters to a subject's final prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.network import Link, Network, evaluating, precision
from seaglass.attribution.subjects import Subjects, gather
from seaglass.errors import InputError


@dataclass(frozen=True)
class Importance:
    """Each is (subjects, steps[, outputs]), with 0 for padding."""

    occlusion: NDArray
    variation: NDArray
    importance: NDArray


def instance_importance(
    module: nn.Module,
    x: Any,
    lengths: Any = None,
    *,
    reference: Any = None,
    link: Link | None = None,
    per_step: bool | None = None,
    scale: float = 1,
) -> Importance:
    """Score each step by deleting it, and by how far it moved the output.

    `scale` is the spread of a regression's target. The reference stands in for the deleted row of
    a subject that has no other. The remaining arguments are those of `explain`.
    """
    require_scale(scale)
    subjects = gather(x, lengths, reference, None, precision(module, x))
    with evaluating(module):
        network = Network(module, subjects, link, per_step)
        if not network.takes_prefixes:
            raise InputError(
                "Instance importance deletes steps, but the module does not take shorter "
                'sequences. Use explain(players="steps").'
            )
        y = network.every_step(subjects.x, subjects.lengths)
        return score_steps(network, subjects, y, scale)


def require_scale(scale: float) -> None:
    if not 0 < scale < np.inf:
        raise InputError(f"scale must be above 0, not {scale}.")


def score_steps(network: Network, subjects: Subjects, y: NDArray, scale: float) -> Importance:
    valid = subjects.valid[..., None]
    final = y[np.arange(len(y)), subjects.lengths - 1]
    occlusion = (final[:, None] - _without_each_step(network, subjects)) * valid
    variation = np.diff(y, axis=1, prepend=y[:, :1]) * valid
    blend = 0.7 * occlusion + 0.3 * variation
    blend[:, 0] = occlusion[:, 0]
    return Importance(*map(squeezed, (occlusion, variation, np.tanh(4 * blend / scale))))


def squeezed(values: NDArray) -> NDArray:
    """Results have an axis for outputs only if there are several."""
    return values[..., 0] if values.shape[-1] == 1 else values


def fresh_outputs(network: Network, subjects: Subjects, chosen: NDArray) -> NDArray:
    """(chosen, outputs): the output for the reference row from a fresh state."""
    rows = subjects.reference[chosen[:1] if subjects.reference.strides[0] == 0 else chosen]
    flat = rows.reshape(-1, 1, rows.shape[2])
    y = network.last(flat, np.arange(len(flat)), np.ones(len(flat), int))
    mean = y.reshape(*rows.shape[:2], network.outputs).mean(axis=1)
    return np.broadcast_to(mean, (len(chosen), network.outputs))


def _without_each_step(network: Network, subjects: Subjects) -> NDArray:
    """(subjects, steps, outputs): the last output once that step is deleted."""
    x, lengths = subjects.x, subjects.lengths
    y = np.zeros((*x.shape[:2], network.outputs))
    single = np.flatnonzero(lengths == 1)
    y[single, 0] = fresh_outputs(network, subjects, single)
    subject, step = np.nonzero(subjects.valid & (lengths > 1)[:, None])
    for batch, steps in network.batches(lengths[subject] - 1):
        kept = np.arange(steps) + (np.arange(steps) >= step[batch, None])
        y[subject[batch], step[batch]] = network(x[subject[batch, None], kept])[:, -1]
    return y
