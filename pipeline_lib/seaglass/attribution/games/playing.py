"""The games: what the model gives for a coalition."""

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
def _fill_cells(x: NDArray, absent: NDArray, places: NDArray, coalitions: NDArray) -> NDArray:
    """(games, references, coalitions, 2, steps, columns): each coalition, then its complement.

    x and places are (games, steps, columns). A cell's place is its player's column in `coalitions`,
    or negative if it is always present.
    """
    games, steps, columns = x.shape
    out = np.empty((games, absent.shape[1], len(coalitions), 2, steps, columns), x.dtype)
    present = np.empty((steps, columns), np.bool_)
    for g, i in np.ndindex(games, len(coalitions)):
        for t in range(steps):
            for j in range(columns):
                present[t, j] = coalitions[i, np.uint32(max(places[g, t, j], 0))]
        for r, t in np.ndindex(absent.shape[1], steps):
            for j in range(columns):
                real = x[g, t, j]
                other = real if places[g, t, j] < 0 else absent[g, r, j]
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
        """(games, players): False for a player whose cells all equal their reference."""
        layout, differs = self.layout, self.subjects.differs()
        if layout.game.stepwise:
            return np.roll(differs[layout.subject, layout.step], layout.statics, axis=1)
        active = np.zeros((len(layout.subject), layout.count), bool)
        for games, steps in self.network.batches(layout.seen):
            owners = layout.all_owners(games, steps)
            cells = np.nonzero(differs[layout.subject[games], :steps] & (owners != NOBODY))
            active[games[cells[0]], owners[cells]] = True
        return active

    def play(
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, linked: bool = True
    ) -> NDArray:
        """See `Games.play`. Without `linked`, the raw outputs."""
        values = np.zeros((len(games), len(coalitions), 2, self.outputs))
        background = self.subjects.reference.shape[1]
        for steps, group in alike(self.replayed[games]):
            size = 2 * self.network.size(steps)
            for rows in blocks(len(coalitions), size):
                some = coalitions[rows]
                for block in blocks(len(group), size * len(some) * background):
                    batch = group[block]
                    for references in blocks(background, size * len(some) * len(batch)):
                        played = games[batch], player_of[batch], some, references
                        x, state = self.fill(*played, steps), self._start(*played)
                        y = self._run(games[batch], x, state)
                        values[batch, rows] += (self.network.linked(y) if linked else y).sum(axis=1)
        return values / background

    def surrogate(self, games: NDArray, player_of: NDArray) -> Surrogate | None:
        """A control variate for these games, if there is one."""
        return None

    def fill(
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, references: slice, steps: int
    ) -> NDArray:
        """(games, references, coalitions, 2, steps, columns): the last `steps` rows, as played."""
        place_of = np.full((len(games), self._players + 1), -1, np.int32)  # + 1 for DUMMY
        np.put_along_axis(place_of, player_of, np.arange(player_of.shape[1]), axis=1)
        first = self.layout.seen[games] - steps
        owners = self.subjects.by_column(self.layout.all_owners(games, steps, first), NOBODY)
        cells = np.ascontiguousarray(place_of[np.arange(len(games))[:, None, None], owners])
        cells[owners == NOBODY] = -1
        subject = self.layout.subject[games]
        x = self.subjects.x[subject[:, None], first[:, None] + np.arange(steps)]
        absent = self.subjects.absent(subject, references)
        # As bits, because compiled loops may assume that no float is NaN.
        real, absent = (np.ascontiguousarray(a).view(f"i{x.itemsize}") for a in (x, absent))
        return _fill_cells(real, absent, cells, np.ascontiguousarray(coalitions)).view(x.dtype)

    def _start(
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, references: slice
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

    def surrogate(self, games: NDArray, player_of: NDArray) -> Surrogate | None:
        """A control variate for these games, if there is one."""
        if self.subjects.reference.shape[1] > 1 or not self.network.recurrent:
            return None
        alone = np.eye(1 + player_of.shape[1], player_of.shape[1], k=-1, dtype=bool)
        rows = self.fill(games, player_of, alone, slice(1), 1)[:, 0, :, :, 0]
        return surrogate.fit(self.network, rows[:, :, 0].copy(), rows[:, 0, 1], self._state(games))

    def _state(self, games: NDArray) -> NDArray:
        first = self.layout.seen[games] - self.replayed[games]
        return self.trace.before(self.layout.subject[games], first)

    def _start(
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, references: slice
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
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray:
        # If they are no active player, the merged steps equal the reference: either state will do.
        joined = (player_of == 0) @ coalitions[:, : player_of.shape[1]].T
        joined = np.stack([joined, ~joined], axis=2)[:, None, :, :, None]
        present = self.present[games, None, None, None]
        states = np.where(joined, present, self.absent[games, references, None, None])
        return states.reshape(-1, states.shape[-1])
