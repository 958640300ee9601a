"""The games, played through the module's plain forward."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.batches import alike, blocks
from seaglass.attribution.estimator import mix
from seaglass.attribution.network import Network
from seaglass.attribution.subjects import Subjects

Players = Literal["step-features", "features", "steps", "cells"]


@dataclass(frozen=True)
class Layout:
    """What each game explains, and which cells its players own."""

    players: Players
    subject: NDArray  # (games,)
    step: NDArray  # (games,): the step whose output is explained
    seen: NDArray  # (games,): the rows that the module is given
    merged: NDArray  # (games,): the oldest steps, which together are one player
    groups: int

    @property
    def count(self) -> int:
        """The players of the largest game."""
        if self.players in ("step-features", "features"):
            return self.groups
        kept = int((self.seen - self.merged).max())
        return 1 + kept * (self.groups if self.players == "cells" else 1)

    def owners(self, games: NDArray, steps: int) -> NDArray:
        """(games, steps, groups): each cell's player. Player 0 holds the merged steps, if any."""
        group = np.arange(self.groups)
        recent = np.arange(steps)[:, None] - self.merged[games, None, None]
        if self.players == "steps":
            owners = np.maximum(1 + recent, 0)
        elif self.players == "cells":
            owners = np.maximum(1 + recent * self.groups + group, 0)
        else:
            owners = group
        return np.broadcast_to(owners, (len(games), steps, self.groups))


class Replayed:
    """Games in which every coalition is a whole sequence, given to the module."""

    def __init__(self, network: Network, subjects: Subjects, layout: Layout, keys: NDArray) -> None:
        self.network, self.subjects, self.layout = network, subjects, layout
        self.outputs = network.outputs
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
        # A null player sits in an extra seat, always present.
        seat_of = np.full((len(games), self.active.shape[1]), seats.shape[1])
        np.put_along_axis(seat_of, seats, np.arange(seats.shape[1]), axis=1)
        both = np.pad(np.vstack([coalitions, ~coalitions]), [(0, 0), (0, 1)], constant_values=True)
        values = np.zeros((len(both), len(games), self.outputs))
        background = self.subjects.reference.shape[1]
        for steps, group in alike(self._steps_played(games)):
            size = self.network.size(steps)
            for rows in blocks(len(both), size):
                size_of_game = size * len(both[rows])
                for block in blocks(len(group), size_of_game * background):
                    batch = group[block]
                    for references in blocks(background, size_of_game * len(batch)):
                        x = self._fill(games[batch], seat_of[batch], both[rows], references, steps)
                        values[rows, batch] += self._run(games[batch], x).sum(axis=1).swapaxes(0, 1)
        return values.reshape(2, len(coalitions), len(games), -1) / background

    def _steps_played(self, games: NDArray) -> NDArray:
        return self.layout.seen[games]

    def _fill(
        self, games: NDArray, seat_of: NDArray, coalitions: NDArray, references: slice, steps: int
    ) -> NDArray:
        """(games, references, coalitions, steps, columns): the last `steps` rows, as played."""
        subject = self.layout.subject[games]
        owners = self.layout.owners(games, steps)[..., self.subjects.group_of]
        seats = seat_of[np.arange(len(games))[:, None, None], owners]
        if self.layout.players == "step-features":
            seats[:, :-1] = -1
        present = coalitions.take(seats, axis=1).swapaxes(0, 1)[:, None]
        x = self.subjects.x[subject[:, None], self.layout.seen[games, None] + np.arange(-steps, 0)]
        absent = self.subjects.reference[subject, references]
        return np.where(present, x[:, None, None], absent[:, :, None, None])

    def _run(self, games: NDArray, x: NDArray) -> NDArray:
        y = self.network(x.reshape(-1, *x.shape[3:])).reshape(*x.shape[:3], -1, self.outputs)
        step = self.layout.step[games] if self.network.per_step else 0
        return y[np.arange(len(games)), :, :, step] if self.network.per_step else y[:, :, :, 0]
