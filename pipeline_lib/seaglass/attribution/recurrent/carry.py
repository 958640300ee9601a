"""Running a module from its carried state, or on recent rows, where that changes no output."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import alike, blocks
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent.recurrence import as_state
from seaglass.attribution.subjects import Subjects

FADING_STEPS = 64  # a memory that never ends may have faded to rounding by then
PROBED_STEPS = 6  # a step costs a call, and the real sequences are checked in full


@dataclass(frozen=True)
class Trace:
    """The real sequences, step by step."""

    outputs: NDArray  # (subjects, steps, outputs): before the link, with 0 for padding
    states: NDArray  # (rows, numbers): the state before each real row
    starts: NDArray  # (subjects,): each subject's first row

    def before(self, subject: NDArray, step: NDArray | int) -> NDArray:
        """The states before these steps of these subjects."""
        return self.states[self.starts[subject] + step]


def advance(
    network: Network, rows: NDArray, state: NDArray | None, block: int = 0
) -> tuple[NDArray, NDArray]:
    """The raw outputs and the next state, after one more row each. None is a fresh state."""
    recurrence = network.recurrence(state, block)
    return network.raw(rows[:, None], recurrence)[:, 0], as_state(recurrence.after, len(rows))


def trace(network: Network, subjects: Subjects) -> Trace | None:
    """None unless recurrent layers are the module's only memory.

    That is checked against the plain forward: on the probe, and then on every real sequence.
    Whatever goes on from these states, with other rows, needs a check of its own.
    """
    if network.fixed_steps not in (None, 1) or not network.causal:
        return None
    if network.reach_past_state is Reach.YES:
        return None
    try:
        if not (_starts_alike(network) and _holds_on_probe(network)):
            return None
    except ValueError:  # its layers do not run along the steps
        return None
    found = run(network, subjects.x, subjects.lengths)
    for batch, steps in network.batches(subjects.lengths):
        plain = network.raw(subjects.x[batch, :steps])
        if not network.agree(found.outputs[batch, steps - plain.shape[1] : steps], plain):
            return None
    return found


def resumes(network: Network) -> bool:
    """Whether one call can run several rows from a carried state, as a loop over cells cannot."""
    if not network.recurrent:
        return False
    probe = network.probe[:, [0, *range(network.probe.shape[1])]]
    _, state = advance(network, probe[:, 0].copy(), None)
    try:
        rest = network.raw(probe[:, 1:].copy(), network.recurrence(state))
    except ValueError:
        return False
    return network.agree(rest[:, -1:], network.raw(probe)[:, -1:])


def after_references(network: Network, subjects: Subjects, trace: Trace, steps: NDArray) -> NDArray:
    """(subjects, references, numbers): the state after so many steps of each reference row."""
    rows = subjects.absent(np.arange(1 if subjects.shares_reference else len(steps)))
    state = np.tile(trace.states[0], (*rows.shape[:2], 1))
    found = np.empty((len(steps), *state.shape[1:]), state.dtype)
    done = 0
    for count, group in alike(steps):
        for block in blocks(count - done, network.size(1) * rows[..., 0].size):
            x = rows.reshape(-1, 1, rows.shape[2]).repeat(block.stop - block.start, axis=1)
            if subjects.packing.fixed:  # which are looked up by the step in the last column
                x[..., -1] = done + np.arange(block.start, block.stop)
            recurrence = network.recurrence(state.reshape(len(x), -1))
            network.raw(x, recurrence)
            state = as_state(recurrence.after, len(x)).reshape(state.shape)
        found[group], done = np.broadcast_to(state, found.shape)[group], count
    return found


def windows(network: Network, subjects: Subjects) -> Iterator[tuple[int, Reach]]:
    """Numbers of recent rows that give each real step's output, as a causal convolution has.

    With each comes whether older rows may reach the output all the same.
    """
    window, steps = 4, subjects.x.shape[1]
    while window < steps and network.per_step and network.fixed_steps is None:
        reach = network.reach_past(window)
        real = (subjects.x[batch, :n] for batch, n in network.batches(subjects.lengths))
        possible = reach is not Reach.YES or window >= FADING_STEPS
        if possible and all(_within(network, x, window) for x in chain([network.probe], real)):
            yield window, reach
        window *= 2


def _within(network: Network, x: NDArray, window: int) -> bool:
    plain = network.raw(x.copy())
    subject, step = np.nonzero(np.broadcast_to(np.arange(x.shape[1]) >= window, x.shape[:2]))
    for block in blocks(len(subject), network.size(window)):
        rows, last = subject[block, None], step[block, None]
        recent = network.raw(x[rows, last + np.arange(1 - window, 1)])
        if not network.agree(recent[:, -1:], plain[rows, last]):
            return False
    return True


def _starts_alike(network: Network) -> bool:
    """Whether the first state is the same whatever the rows. It may follow static inputs."""
    x, columns = network.probe[:, :1].copy(), network.packing.sequence_columns
    x[..., columns:] = x[:1, :, columns:]
    recurrence = network.recurrence()
    network.raw(x, recurrence)
    first = as_state(recurrence.before, len(x))
    return len(first) == len(x) and np.allclose(first, first[0], rtol=1e-6, atol=1e-7)


def _holds_on_probe(network: Network) -> bool:
    probe = network.probe[:, :PROBED_STEPS]
    batch, steps, _ = probe.shape
    found = run(network, probe, np.full(batch, steps))
    for cut in [steps] if network.per_step else {min(cut, steps) for cut in network.cuts}:
        plain = network.raw(probe[:, :cut].copy())
        if not network.agree(found.outputs[:, cut - plain.shape[1] : cut], plain):
            return False
    # A module that reorders its batch would hand rows the states of others.
    subject, step = np.random.default_rng(0).integers((batch, steps), size=(300, 2)).T
    shuffled, _ = advance(network, probe[subject, step], found.before(subject, step))
    return network.agree(shuffled[:, None], found.outputs[subject, step, None])


def run(network: Network, x: NDArray, lengths: NDArray) -> Trace:
    """Run sequences a step at a time, unchecked."""
    outputs = np.zeros((*x.shape[:2], network.outputs))
    states, starts = np.empty(0), np.cumsum(lengths) - lengths
    for step in range(lengths.max()):
        running = np.flatnonzero(lengths > step)
        for block in blocks(len(running), network.size(1)):
            batch = running[block]
            rows, more = starts[batch] + step, lengths[batch] > step + 1
            recurrence = network.recurrence(states[rows] if step else None)
            outputs[batch, step] = network.raw(x[batch, step, None], recurrence)[:, 0]
            if not step:
                first = as_state(recurrence.before, len(batch))
                if not block.start:
                    states = np.empty((lengths.sum(), first.shape[1]), first.dtype)
                states[rows] = first
            if more.any():
                states[rows[more] + 1] = as_state(recurrence.after, len(batch))[more]
    return Trace(outputs, states, starts)
