"""Kernel SHAP for many games at once. It knows nothing of torch or of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution import design
from seaglass.attribution.batches import alike, blocks
from seaglass.errors import InputError

MOST_FOR_TOLERANCE = 2**16  # coalitions, where a tolerance comes without a budget


class Games(Protocol):
    active: NDArray[np.bool_]  # (games, players): False for a null player
    keys: NDArray[np.uint64]  # (games,): the source of each game's randomness
    outputs: int

    def play(self, games: NDArray, seats: NDArray, coalitions: NDArray) -> NDArray:
        """The values (2, rows, games, outputs) of coalitions (rows, seats) and their complements.

        `seats[g, s]` is the player of game `games[g]` that column s stands for.
        """


@dataclass(frozen=True)
class Effort:
    budget: int | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not self.tolerance > 0:
            raise InputError(f"tolerance must be above 0, not {self.tolerance}.")

    def check(self, players: int) -> None:
        least = 2 * design.least_pairs(players) + 2
        if self.budget is not None and self.budget < least:
            raise InputError(
                f"A budget of {self.budget} is too small for {players} players: "
                f"the least budget is {least}."
            )

    def rounds(self, players: int) -> list[int]:
        """The numbers of pairs at which sampling may stop."""
        usual = 2 * players + (2048 if self.tolerance is None else MOST_FOR_TOLERANCE)
        rounds = [min(int(self.budget or usual) // 2 - 1, design.all_pairs(players))]
        while self.tolerance is not None and rounds[0] // 2 >= 2 * players + 32:
            rounds.insert(0, rounds[0] // 2)
        return rounds


@dataclass(frozen=True)
class Estimate:
    values: NDArray  # (games, players, outputs)
    standard_errors: NDArray
    empty: NDArray  # (games, outputs): the value of the empty coalition
    full: NDArray
    coalitions: NDArray  # (games,): how many were evaluated


def mix(keys: NDArray, numbers: NDArray) -> NDArray[np.uint64]:
    """New keys, as if random, from keys and counters (SplitMix64)."""
    z = keys + (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def estimate(
    games: Games, effort: Effort, advance: Callable[[int], object] = lambda done: None
) -> Estimate:
    count, players = games.active.shape
    effort.check(int(games.active.sum(axis=1).max(initial=0)))
    shape = (count, players, games.outputs)
    ends = np.zeros((2, count, games.outputs))
    found = Estimate(np.zeros(shape), np.zeros(shape), ends[0], ends[1], np.zeros(count, int))
    for chosen, seats in _tables(games, effort):
        _settle(games, chosen, seats, effort, found)
        advance(len(chosen))
    return found


def _tables(games: Games, effort: Effort) -> Iterator[tuple[NDArray, NDArray]]:
    """Batches of games with equally many active players, and those players in random seats.

    Each game has its own seating, so that a shared design does not repeat one error in all.
    """
    for seated, group in alike(games.active.sum(axis=1)):
        size = (effort.rounds(seated)[-1] + games.active.shape[1]) * games.outputs
        for block in blocks(len(group), size):
            chosen = group[block]
            players = np.nonzero(games.active[chosen])[1].reshape(len(chosen), seated)
            order = mix(games.keys[chosen, None], np.arange(seated)).argsort(axis=1)
            yield chosen, np.take_along_axis(players, order, axis=1)


def _settle(games: Games, chosen: NDArray, seats: NDArray, effort: Effort, found: Estimate) -> None:
    """Sample in rounds, each game until it is accurate enough, and write it into `found`."""
    players = seats.shape[1]
    if not players:
        found.full[chosen] = games.play(chosen, seats, np.ones((1, 0), bool))[0, 0]
        found.empty[chosen], found.coalitions[chosen] = found.full[chosen], 1
        return
    rounds = effort.rounds(players)
    coalitions = design.draw(players, rounds[-1])
    gaps = np.empty((0, len(chosen), games.outputs))
    for pairs in rounds:
        present, absent = games.play(chosen, seats, coalitions[len(gaps) : pairs + 1])
        if not len(gaps):
            found.full[chosen], found.empty[chosen] = present[0], absent[0]
        gaps = np.concatenate([gaps, present - absent])

        solver = design.solver(players, rounds[-1], pairs)
        values, residuals = solver.solve(gaps.reshape(len(gaps), -1))
        errors = np.sqrt(solver.spread @ residuals**2).reshape(players, len(chosen), -1)
        found.values[chosen, seats.T] = values.reshape(errors.shape)
        found.standard_errors[chosen, seats.T] = errors
        found.coalitions[chosen] = 2 * len(gaps)

        unsettled = errors.max(axis=(0, 2)) > (effort.tolerance or 0)
        if not unsettled.any():
            return
        chosen, seats, gaps = chosen[unsettled], seats[unsettled], gaps[:, unsettled]
