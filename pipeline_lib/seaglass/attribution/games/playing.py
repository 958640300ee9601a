"""The games: what the module gives for a coalition."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import alike, blocks
from seaglass.attribution.compiled import compiled
from seaglass.attribution.estimators.kernel import mix
from seaglass.attribution.estimators.sample import Surrogate
from seaglass.attribution.games.catalog import NOBODY
from seaglass.attribution.games.layout import Layout
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry, surrogate
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.recurrent.recurrence import Recurrence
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
        self.outputs, self.costly = network.outputs, not layout.game.stepwise
        self.keys, self._players = mix(keys[layout.subject], layout.step), layout.count

    @cached_property
    def active(self) -> NDArray[np.bool_]:
        layout, differs = self.layout, self.subjects.differs()
        if layout.game.stepwise:
            return differs[layout.subject, layout.step]
        active = np.zeros((len(layout.subject), layout.count), bool)
        for games, steps in self.network.batches(layout.seen):
            cells = np.nonzero(differs[layout.subject[games], :steps])
            active[games[cells[0]], layout.owners(games, steps)[cells]] = True
        return active

    def play(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, linked: bool = True
    ) -> NDArray:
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
                        y = self._run(games[batch], x, state)
                        values[batch, rows] += (self.network.linked(y) if linked else y).sum(axis=1)
        return values / background

    def surrogate(self, games: NDArray, seats: NDArray) -> Surrogate | None:
        return None

    def _fill(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice, steps: int
    ) -> NDArray:
        """(games, references, coalitions, 2, steps, columns): the last `steps` rows, as played."""
        seat_of = np.full((len(games), self._players + 1), -1, np.int32)  # + 1 for EMPTY
        np.put_along_axis(seat_of, seats, np.arange(seats.shape[1]), axis=1)
        first = self.layout.seen[games] - steps
        owners = self.layout.owners(games, steps, first)[..., self.subjects.group_of]
        cells = seat_of[np.arange(len(games))[:, None, None], owners]
        cells[owners == NOBODY] = -1
        subject = self.layout.subject[games]
        x = self.subjects.x[subject[:, None], first[:, None] + np.arange(steps)]
        absent = self.subjects.reference[subject, references]
        return _fill_cells(*map(np.ascontiguousarray, (x, absent, cells, coalitions)))

    def _start(
        self, games: NDArray, seats: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray | None:
        """The state before the replayed rows: for each game and reference, or for each sequence."""
        return None

    def _recurrence(self, state: NDArray | None, block: int) -> Recurrence | None:
        # A module may call a recurrent function without owning a recurrent layer.
        reached = self.network.recurrent or state is not None
        return self.network.recurrence(state, block) if reached else None

    def _run(self, games: NDArray, x: NDArray, state: NDArray | None) -> NDArray:
        """Raw outputs (games, references, coalitions, 2, outputs)."""
        network = self.network
        y = network.raw(x.reshape(-1, *x.shape[4:]), self._recurrence(state, 2 * x.shape[2]))
        y = y.reshape(*x.shape[:4], -1, self.outputs)
        step = self.layout.step[games] - self.layout.seen[games] if network.per_step else -1
        return y[np.arange(len(games)), ..., step, :]


class Plain(Replayed):
    """Games without any fast path: whole sequences, through the module's own forward."""

    def __init__(self, network: Network, subjects: Subjects, layout: Layout, keys: NDArray) -> None:
        super().__init__(network, subjects, layout, keys, window=layout.seen)

    def _recurrence(self, state: NDArray | None, block: int) -> None:
        return None


class Carried(Replayed):
    """Step games in which a coalition is one row, or `window` rows, run from the state before."""

    def __init__(
        self,
        network: Network,
        subjects: Subjects,
        layout: Layout,
        keys: NDArray,
        trace: Trace,
        window: int = 1,
    ) -> None:
        super().__init__(network, subjects, layout, keys, window)
        self.trace = trace

    def surrogate(self, games: NDArray, seats: NDArray) -> Surrogate | None:
        if self.subjects.reference.shape[1] > 1 or not self.network.recurrent:
            return None
        alone = np.eye(1 + seats.shape[1], seats.shape[1], k=-1, dtype=bool)
        rows = self._fill(games, seats, alone, slice(1), 1)[:, 0, :, :, 0]
        return surrogate.fit(self.network, rows[:, :, 0].copy(), rows[:, 0, 1], self._state(games))

    def _state(self, games: NDArray) -> NDArray:
        first = self.layout.seen[games] - self.replayed[games]
        return self.trace.before(self.layout.subject[games], first)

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
