"""Sequence games in which each game has its own coalitions, and gradients guess the marginals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import NUMBERS, alike, blocks
from seaglass.attribution.compiled import compiled
from seaglass.attribution.estimators.owen import Asked
from seaglass.attribution.games.playing import Plain, Replayed

WHOLE_ROWS = 16  # the handicap of players that switch a whole row, too far for a gradient to see


@compiled
def _choose_cells(ends: NDArray, places: NDArray, coalitions: NDArray, out: NDArray) -> None:
    """Write each coalition's cells, from those of the full and the empty sequence."""
    full, empty = ends[0], ends[1]
    for row in range(len(coalitions)):
        present, cells = coalitions[row], out[row]
        for cell in range(len(places)):
            real, other = full[cell], empty[cell]
            cells[cell] = real if present[places[cell]] else other


@compiled
def _add_by_player(
    gradient: NDArray, cells: NDArray, players: NDArray, change: NDArray, out: NDArray
) -> None:
    """The chain rule, from the cells to the players that switch them."""
    for row in range(len(gradient)):
        slopes, sums = gradient[row], out[row]
        for i in range(len(cells)):
            sums[players[i]] += slopes[cells[i]] * change[i]


@dataclass(frozen=True)
class _Sequence:
    """One game's input, with every player present and with none."""

    ends: NDArray  # (references, 2, steps, columns)
    places: NDArray  # (steps, columns): each cell's player, among the active ones

    def write(self, reference: int, coalitions: NDArray, out: NDArray) -> None:
        """Fill `out` with the inputs of these coalitions."""
        bits = f"i{out.itemsize}"  # because compiled loops may assume that no float is NaN
        ends, rows = self.ends[reference].reshape(2, -1), out.reshape(len(out), -1)
        _choose_cells(ends.view(bits), self.places.ravel(), coalitions, rows.view(bits))

    def slopes(self, reference: int, gradient: NDArray, players: int) -> NDArray:
        """(rows, players): the gradient by each player's presence."""
        full, empty = self.ends[reference, ..., : gradient.shape[2]].reshape(2, -1)
        cells = np.flatnonzero((full != empty) & ~(np.isnan(full) & np.isnan(empty)))
        owners = self.places[:, : gradient.shape[2]].ravel()[cells]
        out = np.zeros((len(gradient), players))
        rows = np.ascontiguousarray(gradient).reshape(len(gradient), -1)
        _add_by_player(rows, cells.astype(np.uint32), owners, (full - empty)[cells], out)
        return out


class Marginals:
    """Some games as `estimators.owen` asks for them. Every coalition is a whole sequence."""

    def __init__(self, games: Replayed) -> None:
        self.games, self.network = games, games.network
        self.keys, self.outputs, self.active = games.keys, games.outputs, games.active
        # Merged steps run again for each coalition here.
        self.handicap = games.layout.seen / games.replayed
        if not games.layout.game.has_feature:
            self.handicap *= WHOLE_ROWS
        self._background = games.subjects.reference.shape[1]
        self._sequences: dict[int, _Sequence] = {}

    @cached_property
    def differentiable(self) -> bool:
        """Whether the model has a gradient other than 0 on its probe."""
        if not self.network.predictor.differentiable:
            return False
        x = self.network.probe.copy()
        _, gradients = self.network.gradients(x, np.full(len(x), x.shape[1] - 1))
        return any(np.nan_to_num(gradient).any() for gradient in gradients)

    def batches(self, chosen: NDArray, most: int) -> Iterator[list[int]]:
        """These games, a few of like length at a time. Only the latest batch can be played."""
        seen = self.games.layout.seen
        chosen = chosen[np.argsort(seen[chosen], kind="stable")]
        cells = int(seen[chosen].max(initial=0)) * self.games.subjects.x.shape[2]
        for block in blocks(len(chosen), max(NUMBERS // most, cells * self._background // 8)):
            self._sequences = {game: self._sequence(game) for game in chosen[block].tolist()}
            yield list(self._sequences)

    def values(self, asked: Asked) -> Asked:
        """(rows, outputs) for each game."""
        found = {game: np.zeros((len(rows), self.outputs)) for game, rows in asked.items()}
        recurrent = self.network.recurrent and not isinstance(self.games, Plain)
        for _, x, step, parts in self._inputs(asked):
            y = self.network.raw(x, self.network.recurrence() if recurrent else None)
            y = self.network.linked(y[np.arange(len(x)), step * self.network.per_step])
            for game, rows, place in parts:
                found[game][rows] += y[place] / self._background
        return found

    def guesses(self, asked: Asked) -> dict[int, tuple[NDArray, NDArray]]:
        """The values, and first-order marginals (rows, players, outputs): NaN where unknown."""
        found = {
            game: (np.zeros((len(rows), self.outputs)), np.zeros((*rows.shape, self.outputs)))
            for game, rows in asked.items()
        }
        for reference, x, step, parts in self._inputs(asked):
            y, gradients = self.network.gradients(x, step)
            linked = self.network.linked(y)
            for game, rows, place in parts:
                present, sequence = asked[game][rows], self._sequences[game]
                slopes = [sequence.slopes(reference, g[place], present.shape[1]) for g in gradients]
                marginals = self._through_link(y[place], linked[place], np.dstack(slopes), present)
                found[game][0][rows] += linked[place] / self._background
                found[game][1][rows] += marginals / self._background
        return found

    def _through_link(
        self, y: NDArray, linked: NDArray, slopes: NDArray, present: NDArray
    ) -> NDArray:
        """Move the raw outputs by each player's slope, and only then apply the link."""
        if self.network.link is None:
            return slopes
        if self.network.link == "logit":  # here it is the log-odds that are nearly linear
            return slopes * (2 + 2 * np.cosh(linked[:, None]))
        known, towards = np.isfinite(slopes), np.where(present, -1.0, 1.0)[..., None]
        moved = self.network.linked(y[:, None] + towards * np.where(known, slopes, 0))
        return np.where(known, towards * (moved - linked[:, None]), np.nan)

    def _sequence(self, game: int) -> _Sequence:
        games, chosen, players = self.games, np.array([game]), np.flatnonzero(self.active[game])
        steps, everyone = games.layout.seen[game], np.ones((1, len(players)), bool)
        ends = games.fill(chosen, players[None], everyone, np.s_[:], steps)[0, :, 0]
        # A cell of no active player is the same at both ends, so any player may choose it.
        place_of = np.zeros(self.active.shape[1] + 1, np.uint32)
        place_of[players] = np.arange(len(players))
        owners = games.subjects.by_column(games.layout.all_owners(chosen, steps)[0], -1)
        return _Sequence(ends, np.ascontiguousarray(place_of[owners]))

    def _inputs(self, asked: Asked) -> Iterator[tuple[int, NDArray, NDArray, list]]:
        """Batches for the model: a reference, x, the steps to read, and what the rows are.

        The last lists games, each with a slice of its coalitions and their place in the batch.
        """
        layout, x = self.games.layout, self.games.subjects.x
        games = np.array(list(asked), int)
        for steps, group in alike(layout.seen[games]):
            counts = [len(asked[game]) for game in games[group]]
            starts, step = np.cumsum([0, *counts]), layout.step[games[group]].repeat(counts)
            for block in blocks(starts[-1], self.network.size(steps)):
                edges = starts.clip(block.start, block.stop)
                parts = [
                    (game, np.s_[a - start : b - start], np.s_[a - block.start : b - block.start])
                    for game, start, a, b in zip(
                        games[group], starts, edges, edges[1:], strict=False
                    )
                    if a < b
                ]
                for reference in range(self._background):
                    batch = np.empty((block.stop - block.start, steps, x.shape[2]), x.dtype)
                    for game, rows, place in parts:
                        self._sequences[game].write(reference, asked[game][rows], batch[place])
                    yield reference, batch, step[block], parts
