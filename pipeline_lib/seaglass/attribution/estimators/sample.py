"""What the estimator asks of a game, and the sample of coalitions that it gathers from one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators import controls, design

EMPTY = -1  # a seat without a player
WORTHWHILE = 0.8  # the most variance that a surrogate may leave, and still be evaluated


class Surrogate(Protocol):
    """Likenesses of some games, with known Shapley values."""

    @property
    def values(self) -> NDArray:
        """(games, outputs, seats)."""

    def gaps(self, games: NDArray, coalitions: NDArray) -> NDArray:
        """(games, outputs, rows): v(S) − v(not S), for the games at these positions."""


class Games(Protocol):
    """`seats[g, s]` is the player of game `games[g]` that column s of the coalitions stands for."""

    keys: NDArray[np.uint64]  # (games,): the source of each game's randomness
    outputs: int
    costly: bool  # whether a coalition costs so much that a wide search for controls pays

    @property
    def active(self) -> NDArray[np.bool_]:
        """(games, players): False for a null player."""

    def play(self, games: NDArray, seats: NDArray, coalitions: NDArray) -> NDArray:
        """(games, rows, 2, outputs): the value of each coalition, and of its complement."""

    def surrogate(self, games: NDArray, seats: NDArray) -> Surrogate | None: ...


@dataclass(frozen=True)
class Solution:
    values: NDArray  # (games, outputs, players)
    variances: NDArray
    uncontrolled: NDArray  # (games,): what the variances would total without control variates
    unseen: NDArray  # (games,): the variance that one more residual, of a typical gap, would add


class Sample:
    """The gaps v(S) − v(not S) of a batch of games, over a growing part of one design."""

    def __init__(self, games: Games, chosen: NDArray, seats: NDArray, rounds: list[int]) -> None:
        self.games, self.chosen, self.seats = games, chosen, seats
        self.players, self.most = seats.shape[1], rounds[-1]
        self.controlled = self.players + controls.SPARE_PAIRS <= rounds[0]
        self.surrogate = None
        if self.controlled and rounds[0] < design.all_pairs(self.players):
            self.surrogate = games.surrogate(chosen, seats)
        self.helped = np.ones(len(chosen), bool)  # whether a game's surrogate is worth its time
        self.gaps, self.likeness = np.zeros((2, len(chosen), games.outputs, 1 + self.most))
        self.rows = 0

    def extend(self, live: NDArray, pairs: int) -> None:
        rows = slice(self.rows, 1 + pairs)
        coalitions = design.draw(self.players, self.most)[rows]
        played = self.games.play(self.chosen[live], self.seats[live], coalitions)
        if not self.rows:
            self.ends = played[:, 0]
        self.gaps[live, :, rows] = (played[:, :, 0] - played[:, :, 1]).mT
        if self.surrogate and len(helped := live[self.helped[live]]):
            self.likeness[helped, :, rows] = self.surrogate.gaps(helped, coalitions)
        self.rows = rows.stop

    def solve(self, live: NDArray) -> Solution:
        solver = design.solver(self.players, self.most, self.rows - 1)
        gaps = self.gaps[live, :, : self.rows]
        values, residuals = solver.solve(gaps)
        uncontrolled = solver.total_variance(residuals)
        if self.surrogate:
            likeness = self.likeness[live, :, : self.rows] * self.helped[live, None, None]
            known = self.surrogate.values[live]
            values, residuals = controls.subtract_likeness(
                solver, values, residuals, likeness, known
            )
            self.helped[live] = solver.total_variance(residuals) < WORTHWHILE * uncontrolled
        if self.controlled and solver.noise:
            values, residuals = controls.subtract_cubics(
                solver, values, residuals, self.games.costly
            )
        # An empty seat's true value is 0, so what it was given goes back to the players.
        empty = self.seats[live, None] == EMPTY
        values += (values * empty).sum(axis=2, keepdims=True) / (~empty).sum(axis=2, keepdims=True)
        unseen = (gaps**2).mean(axis=2).max(axis=1) * solver.spread.mean()
        return Solution(values, np.tensordot(residuals**2, solver.spread, 1), uncontrolled, unseen)
