"""The games: what the module gives for a coalition."""

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution import carry, surrogate
from seaglass.attribution.batches import alike, blocks
from seaglass.attribution.carry import Trace
from seaglass.attribution.compiled import compiled
from seaglass.attribution.estimator import mix
from seaglass.attribution.layout import Layout
from seaglass.attribution.network import Network
from seaglass.attribution.sample import Surrogate
from seaglass.attribution.subjects import Subjects


@compiled
def _fill_cells(x: NDArray, absent: NDArray, seats: NDArray, coalitions: NDArray) -> NDArray:
    """(games, references, coalitions, 2, steps, columns): each coalition, then its complement.

    x and seats are (games, steps, columns). A cell whose seat is negative is always present.
    """
    games, steps, columns = x.shape
    out = np.empty((games, absent.shape[1], len(coalitions), 2, steps, columns), x.dtype)
    present = np.empty((steps, columns), np.bool_)
    for g, i in np.ndindex(games, len(coalitions)):
        for t in range(steps):
            for j in range(columns):
                present[t, j] = coalitions[i, np.uint32(max(seats[g, t, j], 0))]
        for r, t in np.ndindex(absent.shape[1], steps):
            for j in range(columns):
                real = x[g, t, j]
                other = real if seats[g, t, j] < 0 else absent[g, r, j]
                out[g, r, i, 0, t, j] = real if present[t, j] else other
                out[g, r, i, 1, t, j] = other if present[t, j] else real
    return out


class Replayed:
    """Games in which every coalition is a whole sequence, or its last `window` rows."""

    def __init__(
        self,
        network: Network,
        subjects: Subjects,
        layout: Layout,
        keys: NDArray,
        window: NDArray | int,
    ) -> None:
        self.network, self.subjects, self.layout = network, subjects, layout
        self.replayed = np.minimum(layout.seen, window)
        self.outputs, self.costly = network.outputs, layout.players != "step-features"
        self.keys = mix(keys[layout.subject], layout.step)
        differs = subjects.differs()
        if layout.players == "step-features":
            self.active = differs[layout.subject, layout.step]
            return
        self.active = np.zeros((len(layout.subject), layout.count), bool)
        for games, steps in network.batches(layout.seen):
            cells = np.nonzero(differs[layout.subject[games], :steps])
            self.active[games[cells[0]], layout.owners(games, steps)[cells]] = True

    def play(self, games: NDArray, seats: NDArray, coalitions: NDArray) -> NDArray:
        values = np.zeros((len(games), len(coalitions), 2, self.outputs))
        background = self.subjects.reference.shape[1]
        for steps, group in alike(self.replayed[games]):
            size = 2 * self.network.size(steps)
            for rows in blocks(len(coalitions), size):
                some = coalitions[rows]
                for block in blocks(len(group), size * len(some) * background):
                    batch = group[block]
                    for references in blocks(background, size * len(some) * len(batch)):
                        played = games[batch], seats[batch], some, references
                        x, state = self._fill(*played, steps), self._start(*played)
                        values[batch, rows] += self._run(games[batch], x, state).sum(axis=1)
        return values / background

    def surrogate(self, games: NDArray, seats: NDArray) -> Surrogate | None:
        return None

    def _fill(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice, steps: int
    ) -> NDArray:
        """(games, references, coalitions, 2, steps, columns): the last `steps` rows, as played."""
        seat_of = np.full((len(games), self.active.shape[1] + 1), -1, np.int32)  # + 1 for EMPTY
        np.put_along_axis(seat_of, seats, np.arange(seats.shape[1]), axis=1)
        first = self.layout.seen[games] - steps
        owners = self.layout.owners(games, steps, first)[..., self.subjects.group_of]
        cells = seat_of[np.arange(len(games))[:, None, None], owners]
        if self.layout.players == "step-features":
            cells[:, :-1] = -1
        subject = self.layout.subject[games]
        x = self.subjects.x[subject[:, None], first[:, None] + np.arange(steps)]
        absent = self.subjects.reference[subject, references]
        return _fill_cells(*map(np.ascontiguousarray, (x, absent, cells, coalitions)))

    def _start(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray | None:
        """The state before the replayed rows: for each game and reference, or for each sequence."""
        return None

    def _run(self, games: NDArray, x: NDArray, state: NDArray | None) -> NDArray:
        """(games, references, coalitions, 2, outputs)."""
        network = self.network
        # A module may call a recurrent function without owning a recurrent layer.
        reached = network.recurrent or state is not None
        recurrence = network.recurrence(state, 2 * x.shape[2]) if reached else None
        y = network.raw(x.reshape(-1, *x.shape[4:]), recurrence)
        y = y.reshape(*x.shape[:4], -1, self.outputs)
        step = self.layout.step[games] - self.layout.seen[games] if network.per_step else -1
        return network.linked(y[np.arange(len(games)), ..., step, :])


class Carried(Replayed):
    """Step games in which a coalition is one row, run from the state before that row."""

    def __init__(
        self, network: Network, subjects: Subjects, layout: Layout, keys: NDArray, trace: Trace
    ) -> None:
        super().__init__(network, subjects, layout, keys, window=1)
        self.trace = trace

    def surrogate(self, games: NDArray, seats: NDArray) -> Surrogate | None:
        if self.subjects.reference.shape[1] > 1 or not self.network.recurrent:
            return None
        alone = np.eye(1 + seats.shape[1], seats.shape[1], k=-1, dtype=bool)
        rows = self._fill(games, seats, alone, slice(1), 1)[:, 0, :, :, 0]
        return surrogate.fit(self.network, rows[:, :, 0].copy(), rows[:, 0, 1], self._state(games))

    def _state(self, games: NDArray) -> NDArray:
        return self.trace.before(self.layout.subject[games], self.layout.step[games])

    def _start(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray:
        return self._state(games).repeat(references.stop - references.start, axis=0)


class Resumed(Replayed):
    """Sequence games whose merged steps run just twice: all present, and all absent."""

    def __init__(
        self, network: Network, subjects: Subjects, layout: Layout, keys: NDArray, trace: Trace
    ) -> None:
        super().__init__(network, subjects, layout, keys, window=layout.seen - layout.merged)
        self.present = trace.before(layout.subject, layout.merged)
        self.absent = carry.after_references(network, subjects, trace, layout.merged)

    def _start(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray:
        # Without a seat, the merged steps equal the reference, and either state will do.
        joined = (seats == 0) @ coalitions[:, : seats.shape[1]].T
        joined = np.stack([joined, ~joined], axis=2)[:, None, :, :, None]
        present = self.present[games, None, None, None]
        states = np.where(joined, present, self.absent[games, references, None, None])
        return states.reshape(-1, states.shape[-1])


def set_up(
    network: Network, subjects: Subjects, layout: Layout, keys: NDArray, trace: Trace | None
) -> Replayed:
    """The games, played in the quickest way that is right for this module."""
    if layout.players != "step-features":
        if trace and layout.merged.any() and carry.resumes(network, trace):
            return Resumed(network, subjects, layout, keys, trace)
        return Replayed(network, subjects, layout, keys, window=subjects.x.shape[1])
    if trace:
        return Carried(network, subjects, layout, keys, trace)
    return Replayed(network, subjects, layout, keys, carry.reach(network, subjects))
