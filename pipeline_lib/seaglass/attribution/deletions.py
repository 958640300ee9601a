"""A prediction once one raw row is deleted, and the later rows are filled again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.measurements import NO_STEP, Measurements
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent import carry
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.subjects import Subjects
from seaglass.data.sequences import row_numbers

LONGEST_REPLAYED = 512  # steps


@dataclass(frozen=True)
class Deletions:
    """Of each row up to the explained step. If that goes itself, the step before stands in."""

    network: Network
    subjects: Subjects
    step: NDArray  # (subjects,): the explained one
    source: NDArray  # these two are the result of `Measurements.refill`
    instead: NDArray

    @classmethod
    def of(
        cls, network: Network, subjects: Subjects, measurements: Measurements, step: NDArray
    ) -> "Deletions":
        """Those that bear on each subject's prediction at `step`."""
        return cls(network, subjects, step, *measurements.refill(subjects))

    def from_rows(self, y: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """The output at every step, and the explained output once that step is deleted."""
        network, subjects = self.network, self.subjects
        y = network.every_step(subjects.x, subjects.lengths) if y is None else y
        without = np.zeros_like(y)
        up_to = np.arange(y.shape[1]) <= self.step[:, None]
        cells = np.nonzero(up_to & (subjects.lengths > 1)[:, None])
        without[cells] = network.linked(self._replayed(*cells))
        return y, without

    def from_states(self, trace: Trace | None) -> tuple[NDArray, NDArray] | None:
        """The same from carried states, unless the plain forward differs.

        One deletion a subject is checked, or up to LONGEST_REPLAYED where there is reason to doubt.
        """
        network, x, lengths = self.network, self.subjects.x, self.subjects.lengths
        if trace is None or (self.step < lengths - 1).any():
            return None
        without = self._carried(trace)
        most = 1 if network.reach_past_state is Reach.NO else LONGEST_REPLAYED
        checked = np.isin(np.arange(len(lengths)), network.worth_checking(len(lengths)))
        counts = np.minimum(lengths, most) * (checked & (lengths > 1))
        subject = np.repeat(np.arange(len(lengths)), counts)
        step = row_numbers(np.zeros_like(counts), counts) * lengths[subject] // counts[subject]
        step += (lengths // np.maximum(counts, 1) - 1)[subject] // 2
        pairs = [(without[subject, step], self._replayed(subject, step))]
        if not network.per_step:  # the trace was checked on whole sequences alone
            pairs.append((trace.outputs[subject, step], network.last(x, subject, step + 1)))
        agreeing = (network.agree(a[:, None], b[:, None], slack=4) for a, b in pairs)
        if len(subject) and not all(agreeing):
            return None
        return self._linked(trace.outputs), self._linked(without)

    def _linked(self, y: NDArray) -> NDArray:
        linked, valid = np.zeros_like(y), self.subjects.valid
        linked[valid] = self.network.linked(y[valid])
        return linked

    def _replayed(self, subject: NDArray, step: NDArray) -> NDArray:
        """(deletions, outputs): each subject's raw output, once that step is deleted."""
        y = np.empty((len(subject), self.network.outputs))
        for batch, steps in self.network.batches(self.subjects.lengths[subject] - 1):
            kept = subject[batch, None], np.arange(steps) + (np.arange(steps) >= step[batch, None])
            x, copies = self.subjects.x[kept], self.source[kept] == step[batch, None, None]
            np.copyto(x[..., : copies.shape[2]], self.instead[kept], where=copies)
            at = np.maximum(self.step[subject[batch]] - 1, 0) if self.network.per_step else -1
            y[batch] = self.network.raw(x)[np.arange(len(batch)), at]
        return y

    def _carried(self, trace: Trace) -> NDArray:
        """The same for every step, each from the real state before it. All advance together."""
        network, x, lengths = self.network, self.subjects.x, self.subjects.lengths
        everyone = np.arange(len(x))
        # Until a deletion is followed to the end, it counts as forgotten.
        y = trace.outputs[everyone, lengths - 1][:, None].repeat(x.shape[1], axis=1)
        y[everyone, lengths - 1] = trace.outputs[everyone, lengths - 2]
        longest_first = np.argsort(-lengths, kind="stable")
        for block in blocks(len(x), 2 * network.size(1) * int(lengths.mean())):
            batch, deleted = longest_first[block], np.empty(0, int)
            # (subjects, deleted, numbers)
            states = np.empty((len(batch), 0, trace.states.shape[1]), trace.states.dtype)
            for step in range(1, lengths[batch[0]]):
                batch = batch[lengths[batch] > step]
                states, source = states[: len(batch)], self.source[batch, step]
                if step % 32 == 0:  # dropping what is forgotten gives long sequences linear time
                    live = _differ(states, trace.before(batch, step)) | np.isin(deleted, source)
                    states, deleted = states[:, live], deleted[live]
                states = np.hstack([states, trace.before(batch, step - 1)[:, None]])
                deleted = np.append(deleted, step - 1)
                rows = x[batch, step, None].repeat(len(deleted), axis=1)
                subject, column = copies = np.nonzero(source != NO_STEP)
                instead = self.instead[batch[subject], step, column]
                rows[subject, deleted.searchsorted(source[copies]), column] = instead
                rows = rows.reshape(-1, x.shape[2])
                outputs, after = carry.advance(network, rows, states.reshape(len(rows), -1))
                states = after.reshape(states.shape)
                if (ending := lengths[batch] == step + 1).any():
                    outputs = outputs.reshape(len(batch), len(deleted), -1)[ending]
                    y[batch[ending, None], deleted] = outputs
        return y


def _differ(states: NDArray, real: NDArray) -> NDArray[np.bool_]:
    """For each deletion, whether any subject's state is further than rounding from its real one."""
    rounding = 4 * np.finfo(real.dtype).eps * np.maximum(np.abs(real), 1)
    return (np.abs(states - real[:, None]) > rounding[:, None]).any(axis=(0, 2))
