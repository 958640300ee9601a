"""Instance importance: how much each step matters to a subject's final prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.links import Link
from seaglass.attribution.predictors.network import Network, probed
from seaglass.attribution.predictors.outputs import Output
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent import carry
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.subjects import Subjects
from seaglass.data.sequences import row_numbers
from seaglass.errors import InputError

LONGEST_REPLAYED = 512  # steps


@dataclass(frozen=True)
class Importance:
    """Each is (subjects, steps[, outputs]), with 0 for padding."""

    occlusion: NDArray
    variation: NDArray
    importance: NDArray


def instance_importance(
    model: Callable,
    x: Any,
    lengths: Any = None,
    *,
    reference: Any = None,
    link: Link | None = None,
    per_step: bool | None = None,
    scale: Any = None,
    static: Any = None,
    fixed: Any = None,
    output: Output = None,
    channels_first: bool = False,
) -> Importance:
    """Score each step by deleting it, and by how far it moved the output.

    The reference stands in for the deleted row of a subject that has no other. The arguments are
    those of `explain`. A deleted step leaves the `fixed` arrays too, and `static` stays as it is.

    Returns:
        `occlusion`, the last output less the last output without the step; `variation`, the change
        from the step before; and `importance`, their blend, between −1 and 1.
    """
    arrays = {"static": static, "fixed": fixed, "channels_first": channels_first}
    with probed(
        model, x, lengths, reference, link=link, per_step=per_step, output=output, **arrays
    ) as (network, subjects):
        scale = read_scale(scale, network.outputs)
        if not network.takes_prefixes:
            raise InputError(
                "Instance importance deletes steps, but the model does not take shorter "
                'sequences. Use explain(players="steps").'
            )
        require_own_rows(network, subjects)
        carried = _from_states(network, subjects, carry.trace(network, subjects))
        return _score(network, subjects, *carried or _from_rows(network, subjects), scale)


def timeline(
    network: Network, subjects: Subjects, trace: Trace | None, scale: NDArray | None
) -> tuple[NDArray | None, Importance | None]:
    """What `explain` adds to its games: the output at every step, and instance importance.

    Each is None where the model does not allow it. Without a carried state, importance takes
    quadratic time, so very long subjects get NaN.
    """
    if carried := _from_states(network, subjects, trace):
        every_step = squeezed(carried[0]) if network.per_step else None
        return every_step, _score(network, subjects, *carried, scale)
    y = network.every_step(subjects.x, subjects.lengths) if network.per_step else None
    every_step = None if y is None else squeezed(y)
    if not network.takes_prefixes:
        return every_step, None
    if y is not None and scale is None:
        scale = default_scale(y[subjects.valid])
    skipped = subjects.lengths > LONGEST_REPLAYED
    subjects = replace(subjects, lengths=np.where(skipped, 1, subjects.lengths))
    try:
        importance = _score(network, subjects, *_from_rows(network, subjects, y), scale)
    except InputError:  # no output for some shorter sequence, such as one whose rows are all masked
        return every_step, None
    for scores in vars(importance).values():
        scores[skipped] = np.nan
    return every_step, importance


def read_scale(scale: Any, outputs: int) -> NDArray | None:
    """The argument `scale`, checked."""
    if scale is None:
        return None
    found = np.asarray(scale, float)
    if found.shape not in ((), (outputs,)) or not ((found > 0) & (found < np.inf)).all():
        raise InputError(f"scale must be a number above 0, or one for each output, not {scale}.")
    return found


def default_scale(y: NDArray) -> NDArray:
    """For each column of y (rows, outputs): 1 if it lies in [0, 1], or else its spread."""
    spread, size = y.std(axis=0), np.abs(y).max(axis=0)
    steady = spread <= 1e-6 * size  # rounding is no spread
    return np.where(((y >= 0) & (y <= 1)).all(axis=0), 1, np.where(steady, size, spread))


def _from_rows(
    network: Network, subjects: Subjects, y: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """The output at every step, and the last output once that step is deleted."""
    y = network.every_step(subjects.x, subjects.lengths) if y is None else y
    without = np.zeros_like(y)
    cells = np.nonzero(subjects.valid & (subjects.lengths > 1)[:, None])
    without[cells] = network.linked(_without(network, subjects, *cells))
    return y, without


def _from_states(
    network: Network, subjects: Subjects, trace: Trace | None
) -> tuple[NDArray, NDArray] | None:
    """The same from carried states, unless the plain forward differs.

    One deletion a subject is checked, or up to LONGEST_REPLAYED where there is reason to doubt.
    """
    if trace is None:
        return None
    without, lengths = _carried(network, subjects, trace), subjects.lengths
    most = 1 if network.reach_past_state is Reach.NO else LONGEST_REPLAYED
    checked = np.isin(np.arange(len(lengths)), network.worth_checking(len(lengths)))
    counts = np.minimum(lengths, most) * (checked & (lengths > 1))
    subject = np.repeat(np.arange(len(lengths)), counts)
    step = row_numbers(np.zeros_like(counts), counts) * lengths[subject] // counts[subject]
    step += (lengths // np.maximum(counts, 1) - 1)[subject] // 2
    pairs = [(without[subject, step], _without(network, subjects, subject, step))]
    if not network.per_step:  # the trace was checked on whole sequences alone
        pairs.append((trace.outputs[subject, step], network.last(subjects.x, subject, step + 1)))
    if len(subject) and not all(network.agree(a[:, None], b[:, None], slack=4) for a, b in pairs):
        return None
    return _linked(network, subjects, trace.outputs), _linked(network, subjects, without)


def _linked(network: Network, subjects: Subjects, y: NDArray) -> NDArray:
    linked, valid = np.zeros_like(y), subjects.valid
    linked[valid] = network.linked(y[valid])
    return linked


def _score(
    network: Network, subjects: Subjects, y: NDArray, without: NDArray, scale: NDArray | None
) -> Importance:
    scale = default_scale(y[subjects.valid]) if scale is None else scale
    valid = subjects.valid[..., None]
    final = y[np.arange(len(y)), subjects.lengths - 1]
    single = np.flatnonzero(subjects.lengths == 1)
    if len(single):
        without[single, 0] = fresh_outputs(network, subjects, single, static=True)
    occlusion = (final[:, None] - without) * valid
    variation = np.diff(y, axis=1, prepend=y[:, :1]) * valid
    blend = 0.7 * occlusion + 0.3 * variation
    blend[:, 0] = occlusion[:, 0]
    return Importance(*map(squeezed, (occlusion, variation, np.tanh(4 * blend / scale))))


def squeezed(values: NDArray) -> NDArray:
    """Results have an axis for outputs only if there are several."""
    return values[..., 0] if values.shape[-1] == 1 else values


def fresh_outputs(
    network: Network, subjects: Subjects, chosen: NDArray, static: bool = False
) -> NDArray:
    """(chosen, outputs): the output for the reference row from a fresh state.

    With `static`, each subject keeps its own static values.
    """
    static = static and subjects.statics > 0
    shared = subjects.shares_reference and not static
    distinct, place = np.unique(np.zeros_like(chosen) if shared else chosen, return_inverse=True)
    means, kept = np.empty((len(distinct), network.outputs)), subjects.packing.sequence_columns
    for block in blocks(len(distinct), subjects.reference[0].size):
        rows = subjects.absent(distinct[block])
        if static:
            rows[..., kept:] = subjects.x[distinct[block], :1, kept:]
        flat = rows.reshape(-1, 1, rows.shape[2])
        y = network.linked(network.last(flat, np.arange(len(flat)), np.ones(len(flat), int)))
        means[block] = y.reshape(*rows.shape[:2], network.outputs).mean(axis=1)
    return means[place]


def _without(network: Network, subjects: Subjects, subject: NDArray, step: NDArray) -> NDArray:
    """(deletions, outputs): each subject's last raw output, once that step is deleted."""
    y = np.empty((len(subject), network.outputs))
    for batch, steps in network.batches(subjects.lengths[subject] - 1):
        kept = np.arange(steps) + (np.arange(steps) >= step[batch, None])
        y[batch] = network.raw(subjects.x[subject[batch, None], kept])[:, -1]
    return y


def _carried(network: Network, subjects: Subjects, trace: Trace) -> NDArray:
    """The same for every step, each from the real state before it. All advance together."""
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
                y[batch[ending], step - deletions : step] = outputs
    return y


def _remembered(states: NDArray, real: NDArray) -> NDArray:
    """Drop the oldest deletions once they are forgotten, so long sequences take linear time."""
    rounding = 4 * np.finfo(real.dtype).eps * np.maximum(np.abs(real), 1)
    differs = (np.abs(states[:, :-1] - real) > rounding).any(axis=(0, 2))
    return states[:, np.append(differs, True).argmax() :]
