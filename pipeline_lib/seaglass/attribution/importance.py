"""Instance importance: how much each step matters to a subject's final prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution import carry
from seaglass.attribution.batches import blocks
from seaglass.attribution.carry import Trace
from seaglass.attribution.links import Link
from seaglass.attribution.modules import evaluating, precision
from seaglass.attribution.network import Network
from seaglass.attribution.subjects import Subjects, gather
from seaglass.errors import InputError

LONGEST_REPLAYED = 512  # steps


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
        trace = carry.trace(network, subjects)
        return _score(network, subjects, trace, _every_step(network, subjects, trace), scale)


def timeline(
    network: Network, subjects: Subjects, trace: Trace | None, scale: float
) -> tuple[NDArray | None, Importance | None]:
    """What `explain` adds to its games: the output at every step, and instance importance.

    Each is None where the module does not allow it. Without a carried state, importance takes
    quadratic time, so very long subjects get NaN.
    """
    y = _every_step(network, subjects, trace) if network.per_step else None
    every_step = None if y is None else squeezed(y)
    if not network.takes_prefixes:
        return every_step, None
    skipped = (subjects.lengths > LONGEST_REPLAYED) & (trace is None)
    subjects = replace(subjects, lengths=np.where(skipped, 1, subjects.lengths))
    y = _every_step(network, subjects, trace) if y is None else y
    importance = _score(network, subjects, trace, y, scale)
    for scores in vars(importance).values():
        scores[skipped] = np.nan
    return every_step, importance


def require_scale(scale: float) -> None:
    if not 0 < scale < np.inf:
        raise InputError(f"scale must be above 0, not {scale}.")


def _every_step(network: Network, subjects: Subjects, trace: Trace | None) -> NDArray:
    return trace.outputs if trace else network.every_step(subjects.x, subjects.lengths)


def _score(
    network: Network, subjects: Subjects, trace: Trace | None, y: NDArray, scale: float
) -> Importance:
    """From y, the output at every step."""
    valid = subjects.valid[..., None]
    final = y[np.arange(len(y)), subjects.lengths - 1]
    without = _carried(network, subjects, trace) if trace else _replayed(network, subjects)
    single = np.flatnonzero(subjects.lengths == 1)
    if len(single):
        without[single, 0] = fresh_outputs(network, subjects, single)
    occlusion = (final[:, None] - without) * valid
    variation = np.diff(y, axis=1, prepend=y[:, :1]) * valid
    blend = 0.7 * occlusion + 0.3 * variation
    blend[:, 0] = occlusion[:, 0]
    return Importance(*map(squeezed, (occlusion, variation, np.tanh(4 * blend / scale))))


def squeezed(values: NDArray) -> NDArray:
    """Results have an axis for outputs only if there are several."""
    return values[..., 0] if values.shape[-1] == 1 else values


def fresh_outputs(network: Network, subjects: Subjects, chosen: NDArray) -> NDArray:
    """(chosen, outputs): the output for the reference row from a fresh state."""
    rows = subjects.reference[chosen[:1] if subjects.shares_reference else chosen]
    flat = rows.reshape(-1, 1, rows.shape[2])
    y = network.last(flat, np.arange(len(flat)), np.ones(len(flat), int))
    mean = y.reshape(*rows.shape[:2], network.outputs).mean(axis=1)
    return np.broadcast_to(mean, (len(chosen), network.outputs))


def _replayed(network: Network, subjects: Subjects) -> NDArray:
    """(subjects, steps, outputs): the last output once that step is deleted."""
    x, lengths = subjects.x, subjects.lengths
    y = np.zeros((*x.shape[:2], network.outputs))
    subject, step = np.nonzero(subjects.valid & (lengths > 1)[:, None])
    for batch, steps in network.batches(lengths[subject] - 1):
        kept = np.arange(steps) + (np.arange(steps) >= step[batch, None])
        y[subject[batch], step[batch]] = network(x[subject[batch, None], kept])[:, -1]
    return y


def _carried(network: Network, subjects: Subjects, trace: Trace) -> NDArray:
    """The same, each deletion starting from the real state before it. All advance together."""
    x, lengths = subjects.x, subjects.lengths
    everyone = np.arange(len(x))
    # Until a deletion is followed to the end, it counts as forgotten.
    y = trace.outputs[everyone, lengths - 1][:, None].repeat(x.shape[1], axis=1)
    y[everyone, lengths - 1] = trace.outputs[everyone, lengths - 2]
    longest_first = np.argsort(-lengths, kind="stable")
    for block in blocks(len(x), 2 * network.size(1) * int(lengths.mean())):
        batch = longest_first[block]
        # (subjects, deletions, numbers), oldest first
        states = np.empty((len(batch), 0, trace.states.shape[1]), trace.states.dtype)
        for step in range(1, lengths[batch[0]]):
            batch = batch[lengths[batch] > step]
            states = np.hstack([states[: len(batch)], trace.before(batch, step - 1)[:, None]])
            if step % 32 == 0:
                states = _remembered(states, trace.before(batch, step)[:, None])
            deletions = states.shape[1]
            rows = x[batch, step].repeat(deletions, axis=0)
            outputs, after = carry.advance(network, rows, states.reshape(len(rows), -1))
            states = after.reshape(states.shape)
            if (ending := lengths[batch] == step + 1).any():
                outputs = outputs.reshape(len(batch), deletions, -1)[ending]
                y[batch[ending], step - deletions : step] = network.linked(outputs)
    return y


def _remembered(states: NDArray, real: NDArray) -> NDArray:
    """Drop the oldest deletions once they are forgotten, so long sequences take linear time."""
    rounding = 4 * np.finfo(real.dtype).eps * np.maximum(np.abs(real), 1)
    differs = (np.abs(states[:, :-1] - real) > rounding).any(axis=(0, 2))
    return states[:, np.append(differs, True).argmax() :]
