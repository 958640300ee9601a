"""A game laid over some subjects: which player owns each cell, and where its value goes.

Players are numbered: those of `static`, then the features. Where measurements play, those of
`static` are followed by the constant groups, the merged steps, and the rest, row by row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.games.catalog import NOBODY, Game
from seaglass.attribution.measurements import Measurements
from seaglass.data.results import SPANS


class Listed(NamedTuple):
    """Players, as the rows of a table. SPANS stands for several steps or groups, or for none."""

    game: NDArray
    player: NDArray
    step: NDArray
    group: NDArray
    first_step: NDArray
    last_step: NDArray


@dataclass(frozen=True)
class Layout:
    """What each game explains, and which cells its players own."""

    game: Game
    subject: NDArray  # (games,)
    step: NDArray  # (games,): the step whose output is explained
    seen: NDArray  # (games,): the rows that the model is given
    start: NDArray  # (games,): the first step that has players. Above 0, a change is explained
    merged: NDArray  # (games,): the steps before this one are together one player
    measurements: Measurements
    statics: int

    @property
    def groups(self) -> int:
        """The cells of one row."""
        return self.measurements.status.shape[2]

    @cached_property
    def constant(self) -> NDArray:
        """The groups that for some subject are one player with no step, among measurements."""
        return np.flatnonzero(self.measurements.constant.any(axis=0) & self.game.merges)

    @property
    def stepless(self) -> int:
        """The static and constant players, which are the first of every game."""
        return self.statics + len(self.constant)

    @property
    def last_games(self) -> NDArray:
        """Each subject's last game, which has the longest past."""
        return np.flatnonzero(np.diff(self.subject, append=-1))

    @cached_property
    def count(self) -> int:
        """The players of the largest game."""
        if not self.game.merges:
            return self.statics + self.groups
        return max(int(self._sequence_owners.max()), self.stepless) + 1

    def all_owners(self, games: NDArray, steps: int, first: NDArray | int = 0) -> NDArray:
        """(games, steps, groups + statics): each cell's player, from row `first` on, or NOBODY."""
        row = np.arange(steps) + np.reshape(first, (-1, 1))
        if self.game.stepwise:
            explained = (row == self.step[games, None])[..., None]
            owners = np.where(explained, self.statics + np.arange(self.groups), NOBODY)
        else:
            owners = self._sequence_owners[games[:, None], row]
        if not self.statics:
            return owners
        static = np.broadcast_to(np.arange(self.statics), (len(games), steps, self.statics))
        return np.dstack([owners, static])

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        """(subjects, steps, groups): the own cells of the measurements in a sequence game."""
        origin = self.measurements.origin
        own = (origin == np.arange(origin.shape[1])[:, None]) & self._in_play
        return own & ~self.measurements.constant[:, None]

    @property
    def _in_play(self) -> NDArray[np.bool_]:
        origin = np.where(self.measurements.constant[:, None], 0, self.measurements.origin)
        seen = np.arange(origin.shape[1]) < self.seen[:, None]
        return seen[..., None] & (origin >= self.start[:, None, None])

    @cached_property
    def _homes(self) -> NDArray:
        """(subjects, steps, groups or 1): where the values of measurements, or of rows, go."""
        own = self.measured
        return own if self.game.has_feature else np.max(own, axis=2, keepdims=True)

    @property
    def _is_merged(self) -> NDArray[np.bool_]:
        return (np.arange(self._homes.shape[1]) < self.merged[:, None])[..., None]

    @cached_property
    def _numbers(self) -> NDArray:
        """The player at each of `_homes`. No merged one is counted, so they share a number."""
        apart = (self._homes & ~self._is_merged).reshape(len(self.subject), -1)
        return self.stepless + apart.cumsum(axis=1, dtype=np.int32).reshape(self._homes.shape)

    @cached_property
    def _sequence_owners(self) -> NDArray:
        """(subjects, steps, groups). A copy belongs to the owner of its measurement."""
        if self.game.merges:
            owners = np.take_along_axis(self._numbers, self.measurements.origin, axis=1)
            stepless = self.statics + self.constant.searchsorted(np.arange(self.groups))
            np.copyto(owners, stepless, where=self.measurements.constant[:, None])
        else:
            owners = self.statics + np.arange(self.groups, dtype=np.int32)
        return np.where(self._in_play, owners, NOBODY)

    def by_static(self, values: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, players, outputs) to (subjects[, steps], stepless players, outputs)."""
        return self.by_prediction(values[:, : self.stepless], shape)

    def by_prediction(self, rows: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, ...) to (subjects, steps, ...) or, in a sequence game, (subjects, ...)."""
        if not self.game.stepwise:
            return rows
        grid = np.zeros(shape[:2] + rows.shape[1:], rows.dtype)
        grid[self.subject, self.step] = rows
        return grid

    def by_game(self, shaped: NDArray) -> NDArray:
        """The inverse of `by_prediction`."""
        return shaped[self.subject, self.step] if self.game.stepwise else shaped

    def by_player(self, values: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, players, outputs) to the axes of x that the players stand for.

        Copies get 0. The merged player is spread evenly over its measurements, or their rows.
        """
        if not self.game.merges:
            return self.by_prediction(values[:, self.statics :], shape)
        sharing = (self._homes & self._is_merged).sum(axis=(1, 2), keepdims=True)
        weights = self._homes / np.where(self._is_merged, np.maximum(sharing, 1), 1)
        cells = values[self.subject[:, None, None], self._numbers] * weights[..., None]
        return cells if self.game.has_feature else cells[:, :, 0]

    def listed(self) -> Listed:
        """The players that are not stepless, game by game."""
        if self.game.merges:
            return self._listed_measurements()
        game, group = np.divmod(np.arange(len(self.subject) * self.groups), self.groups)
        if self.game.stepwise:
            step = last = self.step[game]
            first = self.measurements.origin[self.subject[game], step, group]
        else:
            step, first, last = np.full(len(game), SPANS), self.start[game], self.seen[game] - 1
        return Listed(game, self.statics + group, step, group, np.minimum(first, last), last)

    def _listed_measurements(self) -> Listed:
        game, step, _ = cells = np.nonzero(self._sequence_owners >= self.stepless)
        # A player's first cell is that of its measurement, and its last is the latest copy.
        keys = game * self.count + self._sequence_owners[cells]
        distinct, own, place = np.unique(keys, return_index=True, return_inverse=True)
        last = np.zeros(len(distinct), int)
        np.maximum.at(last, place, step)
        game, first, group = (axis[own] for axis in cells)
        player = distinct % self.count
        merged = player == self.stepless
        return Listed(
            game,
            player,
            np.where(merged, SPANS, first),
            np.where(merged | (not self.game.has_feature), SPANS, group),
            first,
            np.where(merged, self.merged[game] - 1, last),
        )
