"""How far each player's guessed marginals are off, from the few that were also played exactly.

A miss is an exact marginal less its guess, and a player's bias is its mean miss. Most of the bias
follows a few traits of the guesses, by coefficients that all players share. The rest is a player's
own, and is shrunk towards 0 until its own misses outweigh the prior (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TINY = 1e-100
# The squared bias, as a share of the misses' mean square: what the traits may explain, and the
# prior for the rest. In all, it was from 0.01 to 0.35 on trained and untrained networks.
SHARED, OWN = 0.3, 0.08
BEND = 5  # the squared bends, over the misses' scatter, from which SHARED holds in full
OWN_WEIGHT = 8  # the players that this prior counts for
SCATTER_WEIGHT = 3  # the misses that the expected scatter counts for, against a player's own
FLOOR = 1e-6  # of the players' mean scale, so that no standard error is 0


@dataclass(frozen=True)
class Guesses:
    """What the guesses say of each player and output."""

    mean: NDArray
    variance: NDArray
    bend: NDArray  # the mean guess when present, less that when absent
    traits: NDArray  # (players, outputs, traits): what the bias may be proportional to


@dataclass(frozen=True)
class Belief:
    """For each player and output."""

    bias: NDArray  # the best estimate
    scatter: NDArray  # the variance of one miss
    prior: NDArray  # (players,): the misses that what was known beforehand is worth
    common: NDArray  # (players, outputs, traits): independent errors that all players share
    seen: int  # the misses behind `common`

    def variance(self, counts: NDArray) -> NDArray:
        """Of `bias`, once each player has so many misses."""
        common = (self.common**2).sum(axis=2) * np.sqrt(max(self.seen, 1) / max(counts.sum(), 1))
        return self.scatter / (counts + self.prior)[:, None] + common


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

    def belief(self, guesses: Guesses) -> Belief:
        """The posterior. Outputs share every weight, so a softmax's values still total 0."""
        counts, seen = self.counts, np.maximum(self.counts, 1)
        average = self.sums / seen[:, None]
        within = np.maximum(self.squares - self.sums * average, 0)
        blind = self.hidden.sum(axis=1) > 0
        expected = self._expected(guesses, within, blind)
        scatter = (SCATTER_WEIGHT * expected + within) / (SCATTER_WEIGHT + seen - 1)[:, None]
        size, noise = expected.sum(axis=1), scatter.sum(axis=1) / seen

        fitted = (counts > 0) & ~blind
        # Kinks scatter the misses but hardly bias them. A steady bend does both.
        bent = min((guesses.bend**2).sum() / (BEND * size @ ~blind + TINY), 1) ** 1.5
        steady = np.clip(max(bent, self._shown_share(within, fitted) / SHARED), 0.03, 1)
        trend, common = _regress(
            guesses.traits, average, fitted / (noise + OWN * size), steady * size @ ~blind
        )
        left = ((average - trend) ** 2).sum(axis=1)
        shares = np.minimum((left - noise) / size, 4)[fitted & (counts > 1)]
        share = (shares.sum() + OWN_WEIGHT * steady * OWN) / (len(shares) + OWN_WEIGHT)
        # Where there are kinks, the scatter drowns what a few players say of this share.
        own = size * max(min(3 * steady, 1) * share, steady * OWN / 4, 2e-3)
        # A mean miss of more than two standard deviations widens its own player's prior.
        own += np.maximum(left - 4 * (own + noise), 0) * (counts > 0) + self.hidden.sum(axis=1)
        prior = np.where(blind & (counts > 0), 0, scatter.sum(axis=1) / own)
        shrunk = (prior / (counts + prior))[:, None]
        bias = shrunk * trend + (1 - shrunk) * average
        return Belief(bias, scatter, prior, shrunk[..., None] * common, counts.sum())

    def _shown_share(self, within: NDArray, among: NDArray) -> float:
        """The share of the misses' mean square that is bias beyond doubt."""
        among = among & (self.counts > 1)
        counts, squares = self.counts[among], self.squares[among].sum(axis=1) + TINY
        shares = 1 - within[among].sum(axis=1) / squares * counts / (counts - 1)
        weights = counts * (counts - 1) / 2  # the inverse variances of shares, without a bias
        return (weights @ shares - 2 * np.sqrt(weights.sum())) / max(weights.sum(), 1)

    def _expected(self, guesses: Guesses, within: NDArray, blind: NDArray) -> NDArray:
        """The scatter of each player's misses, by that of players of its scale."""
        counts = self.counts[:, None]
        scale = guesses.variance + 0.01 * guesses.mean**2
        scale += FLOOR * scale.mean(axis=0) + TINY
        expected = scale * _ratio(self.squares[~blind], (scale * counts)[~blind], 1)
        if blind.any():  # their exact marginals give the scale, but one alone says little
            counts = counts[blind]
            scale = np.where(
                counts, self.squares[blind] / np.maximum(counts, 1), self.hidden[blind]
            )
            # Small players scatter more, for their size, than large ones.
            scale = (scale + 0.1 * scale.mean(axis=0) / (1 + counts) + TINY) ** 0.7
            own = within[blind] / np.maximum(counts - 1, 1)
            unknown = 0.2 * (scale ** (1 / 0.7)).sum() / scale.sum()
            expected[blind] = scale * _ratio(own, scale * (counts > 1), unknown)
        return expected + TINY


def _regress(
    traits: NDArray, average: NDArray, weights: NDArray, size: float
) -> tuple[NDArray, NDArray]:
    """The bias that the traits predict, and its errors, by Bayesian linear regression."""
    count, outputs = traits.shape[2], traits.shape[1]
    rows = traits.reshape(-1, count)
    # Scaled so that each coefficient's prior is a standard normal.
    rows = rows * np.sqrt(SHARED * size / count / ((rows**2).sum(axis=0) + TINY))
    weighted = rows.T * weights.repeat(outputs)
    levels, axes = np.linalg.eigh(weighted @ rows)
    root = axes / np.sqrt(1 + levels.clip(0))
    errors = rows @ root
    trend = errors @ (root.T @ (weighted @ average.ravel()))
    return trend.reshape(average.shape), errors.reshape(traits.shape)


def _ratio(observed: NDArray, scale: NDArray, otherwise: float) -> float:
    return observed.sum() / scale.sum() if scale.any() else otherwise
