"""What the estimator asks of a game, and the sample of coalitions that it gathers from one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators import controls, design

DUMMY = -1  # a player that changes nothing, and pads a game to the size of a design
WORTHWHILE = 0.8  # the most variance that a surrogate may leave, and still be evaluated


class Surrogate(Protocol):
    """Approximations of some games, with known Shapley values."""

    @property
    def values(self) -> NDArray:
        """(games, outputs, players)."""

    def gaps(self, games: NDArray, coalitions: NDArray) -> NDArray:
        """(games, outputs, rows): v(S) − v(not S), for the games at these positions."""


class Games(Protocol):
    """Column c of the coalitions stands for the player `player_of[g, c]` of game `games[g]`."""

    keys: NDArray[np.uint64]  # (games,): the source of each game's randomness
    outputs: int
    costly: bool  # whether a coalition costs so much that a wide search for controls pays

    @property
    def active(self) -> NDArray[np.bool_]:
        """(games, players): False for a null player."""

    def play(self, games: NDArray, player_of: NDArray, coalitions: NDArray) -> NDArray:
        """(games, rows, 2, outputs): the value of each coalition, and of its complement."""

    def surrogate(self, games: NDArray, player_of: NDArray) -> Surrogate | None:
        """A control variate for these games, if there is one."""


@dataclass(frozen=True)
class Solution:
    """The estimates for some games, from the sample so far."""

    values: NDArray  # (games, outputs, players)
    variances: NDArray
    uncontrolled: NDArray  # (games,): what the variances would total without control variates
    unseen: NDArray  # (games,): the variance that one more residual, of a typical gap, would add


class Sample:
    """The gaps v(S) − v(not S) of a batch of games, over a growing part of one design."""

    def __init__(
        self, games: Games, chosen: NDArray, player_of: NDArray, rounds: list[int]
    ) -> None:
        self.games, self.chosen, self.player_of = games, chosen, player_of
        self.players, self.most = player_of.shape[1], rounds[-1]
        self.controlled = self.players + controls.SPARE_PAIRS <= rounds[0]
        self.surrogate = None
        if self.controlled and rounds[0] < design.all_pairs(self.players):
            self.surrogate = games.surrogate(chosen, player_of)
        self.helped = np.ones(len(chosen), bool)  # whether a game's surrogate is worth its time
        self.gaps, self.surrogate_gaps = np.zeros((2, len(chosen), games.outputs, 1 + self.most))
        self.rows = 0

    def extend(self, live: NDArray, pairs: int) -> None:
        """Play the games at these positions on, up to so many pairs."""
        rows = slice(self.rows, 1 + pairs)
        coalitions = design.draw(self.players, self.most)[rows]
        played = self.games.play(self.chosen[live], self.player_of[live], coalitions)
        if not self.rows:
            self.ends = played[:, 0]
        self.gaps[live, :, rows] = (played[:, :, 0] - played[:, :, 1]).mT
        if self.surrogate and len(helped := live[self.helped[live]]):
            self.surrogate_gaps[helped, :, rows] = self.surrogate.gaps(helped, coalitions)
        self.rows = rows.stop

    def solve(self, live: NDArray) -> Solution:
        """Estimate the games at these positions."""
        solver = design.solver(self.players, self.most, self.rows - 1)
        gaps = self.gaps[live, :, : self.rows]
        values, residuals = solver.solve(gaps)
        uncontrolled = solver.total_variance(residuals)
        if self.surrogate:
            control = self.surrogate_gaps[live, :, : self.rows] * self.helped[live, None, None]
            known = self.surrogate.values[live]
            values, residuals = controls.subtract_surrogate(
                solver, values, residuals, control, known
            )
            self.helped[live] = solver.total_variance(residuals) < WORTHWHILE * uncontrolled
        if self.controlled and solver.noise:
            values, residuals = controls.subtract_cubics(
                solver, values, residuals, self.games.costly
            )
        # A dummy's true value is 0, so what it was given goes back to the players.
        dummy = self.player_of[live, None] == DUMMY
        values += (values * dummy).sum(axis=2, keepdims=True) / (~dummy).sum(axis=2, keepdims=True)
        unseen = (gaps**2).mean(axis=2).max(axis=1) * solver.spread.mean()
        return Solution(values, np.tensordot(residuals**2, solver.spread, 1), uncontrolled, unseen)
