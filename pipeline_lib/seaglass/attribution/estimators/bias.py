"""How far each player's guessed marginals are off, from the few that were also played exactly.

A miss is an exact marginal less its guess. A player's misses scatter about its bias. Both scale
with how much its guesses vary, by factors that all players share, so the misses of some players
give a prior for all (empirical Bayes). A player's own misses outweigh it as they grow in number.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TINY = 1e-100
BIAS_SHARE = 0.2  # of the misses' mean square, before any is seen; measured from 0.01 to 0.35
SHARE_WEIGHT = 8  # the players that this prior counts for
OWN_WEIGHT = 3  # the misses that the shared scatter counts for, against a player's own
FLOOR = 0.01  # so that no player is ever taken to be known


@dataclass(frozen=True)
class Belief:
    """For each player and output."""

    bias: NDArray  # the best estimate
    scatter: NDArray  # the variance of one miss
    prior: NDArray  # (players,): the misses that what was known beforehand is worth

    def variance(self, counts: NDArray) -> NDArray:
        """Of `bias`, once each player has so many misses."""
        return self.scatter / (counts + self.prior)[:, None]


class Misses:
    """The running sums of one game's misses."""

    def __init__(self, players: int, outputs: int) -> None:
        self.counts = np.zeros(players, int)
        self.sums, self.squares = np.zeros((2, players, outputs))
        self.hidden = np.zeros((players, outputs))
        """The squared effect that a player may have, of which its guesses show nothing."""

    def add(self, players: NDArray, misses: NDArray) -> None:
        """Count a miss (outputs,) for each of these players, who may repeat."""
        np.add.at(self.counts, players, 1)
        np.add.at(self.sums, players, misses)
        np.add.at(self.squares, players, misses**2)

    def belief(self, mean: NDArray, variance: NDArray) -> Belief:
        """From the mean and the variance of each player's guesses."""
        counts, seen = self.counts[:, None], np.maximum(self.counts, 1)[:, None]
        average = self.sums / seen
        within = np.maximum(self.squares - seen * average**2, 0)
        blind = self.hidden.any(axis=1)
        # A player without useful guesses varies in proportion to its exact marginals.
        sizes = np.where(counts > 0, self.squares / seen, self.hidden)
        scale = np.where(blind[:, None], sizes, variance + FLOOR * mean**2)
        scale = scale + FLOOR * scale.mean(axis=0) + TINY

        expected, share = np.empty_like(scale), BIAS_SHARE
        expected[blind] = _ratio(within, scale * (seen - 1), blind, 0.1) * scale[blind]
        expected[~blind] = _ratio(self.squares, scale * counts, ~blind, 1) * scale[~blind]
        if (repeated := ~blind & (self.counts > 1)).any():
            squared = average**2 - within / np.maximum(seen * (seen - 1), 1)
            shares = squared[repeated].sum(axis=1) / (self.squares / seen + TINY)[repeated].sum(
                axis=1
            )
            share = (shares.sum() + SHARE_WEIGHT * BIAS_SHARE) / (len(shares) + SHARE_WEIGHT)
            share = float(np.clip(share, 0.02, 0.9))
        shared = np.where(blind[:, None], expected, (1 - share) * expected)
        scatter = (OWN_WEIGHT * shared + within) / (OWN_WEIGHT + seen - 1) + TINY

        noise, usual = scatter.sum(axis=1), share * expected.sum(axis=1)
        # A mean miss of more than two standard deviations widens its own player's prior.
        outlying = (average**2).sum(axis=1) - 4 * (usual + noise / seen[:, 0])
        prior = noise / (usual + np.maximum(outlying, 0) + self.hidden.sum(axis=1) + TINY)
        prior[blind & (self.counts > 0)] = 0
        return Belief(self.sums / (counts + prior[:, None] + TINY), scatter, prior)


def _ratio(observed: NDArray, scale: NDArray, among: NDArray, otherwise: float) -> float:
    total = scale[among].sum()
    return observed[among].sum() / total if total else otherwise
