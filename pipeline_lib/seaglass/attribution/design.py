"""Which coalitions to evaluate, and the linear map from their values to Shapley values.

Coalitions come in complementary pairs, without replacement and evenly over sizes (Leverage SHAP,
Musco and Witter 2025). A design depends only on its size, so many games share one factorisation.
"""

from dataclasses import dataclass
from itertools import combinations, count
from math import comb
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

MANY = 2**40  # more pairs of one size than any budget reaches
CACHE_BYTES = 2**27
LOCK = Lock()


def all_pairs(players: int) -> int:
    """The number of complementary pairs, that of the full and the empty coalition aside."""
    return max(2**players // 2 - 1, 0)


def least_pairs(players: int) -> int:
    """Enough to fix every value, and to leave residuals for their standard errors."""
    return min(players + 3, all_pairs(players))


def _pairs_of_size(players: int, size: int) -> int:
    return min(comb(players, min(size, 40)) // (2 if 2 * size == players else 1), MANY)


def _distinct(players: int, size: int, wanted: int, rng: np.random.Generator) -> NDArray:
    """The smaller sides of `wanted` different pairs. Of two halves, the one with player 0."""
    available = _pairs_of_size(players, size)
    if available <= 4 * wanted:
        members = np.array(list(combinations(range(players), size)))[:available]
        drawn = np.zeros((wanted, players), bool)
        np.put_along_axis(drawn, rng.permutation(members)[:wanted], True, axis=1)
        return drawn
    found: dict[bytes, NDArray] = {}
    while len(found) < wanted:
        drawn = rng.permuted(np.tile(np.arange(players) < size, (wanted, 1)), axis=1)
        if 2 * size == players:
            drawn ^= ~drawn[:, :1]
        found.update((row.tobytes(), row) for row in drawn)
    return np.array(list(found.values())[:wanted])


def _sample(players: int, pairs: int, rng: np.random.Generator) -> NDArray:
    """One side of each pair, in an order whose every prefix is even over the sizes."""
    sizes = np.arange(1, players // 2 + 1)
    available = np.array([_pairs_of_size(players, size) for size in sizes], int)
    # Deal the sizes out in turns, until each runs out.
    turns = 1
    while np.minimum(available, turns).sum() < pairs:
        turns *= 2
    dealt = np.broadcast_to(sizes, (turns, len(sizes)))[np.arange(turns)[:, None] < available]
    dealt = dealt[:pairs]
    coalitions = np.empty((pairs, players), bool)
    for size, wanted in zip(*np.unique(dealt, return_counts=True), strict=True):
        coalitions[dealt == size] = _distinct(players, size, wanted, rng)
    return coalitions


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda drawn: drawn.nbytes), lock=LOCK)
def draw(players: int, pairs: int) -> NDArray[np.bool_]:
    """(1 + pairs, players): the full coalition, then one side of each pair."""
    for attempt in count():
        coalitions = _sample(players, pairs, np.random.default_rng([players, attempt]))
        coalitions = np.vstack([np.ones((1, players), bool), coalitions])
        # Only a design that has barely enough rows can leave a value undetermined.
        if players > 64 or np.linalg.matrix_rank(coalitions[: 2 * players + 1]) == players:
            break
    return coalitions


@dataclass(frozen=True)
class Solver:
    """Constrained, kernel-weighted least squares on the gaps v(S) − v(not S) of a design."""

    signs: NDArray  # (rows, players): +1 present, −1 absent
    projection: NDArray  # (players, rows): gaps to values
    spread: NDArray  # (players, rows): squared residuals to variances

    def solve(self, gaps: NDArray) -> tuple[NDArray, NDArray]:
        """Values (players, games) and residuals (rows, games), from gaps (rows, games)."""
        values = self.projection @ gaps
        return values, gaps - self.signs @ values


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda found: 3 * found.signs.nbytes), lock=LOCK)
def solver(players: int, pairs: int, used: int) -> Solver:
    """The solver for the first `used` pairs of `draw(players, pairs)`."""
    coalitions = draw(players, pairs)[: used + 1]
    signs = 2.0 * coalitions - 1
    sizes = coalitions[1:].sum(axis=1)
    drawn = np.bincount(sizes)[sizes]
    available = np.array([_pairs_of_size(players, size) for size in range(players // 2 + 1)])[sizes]
    weights = np.where(2 * sizes == players, 0.5, 1) / (sizes * (players - sizes) * drawn)

    # Every player starts with an equal share of the total; the fit moves value between them.
    balance = signs[1:].mean(axis=1)
    centred = signs[1:] - balance[:, None]
    weighted = centred.T * weights
    moves = cho_solve(cho_factor(weighted @ centred + 1 / players), weighted)
    projection = np.column_stack([1 / players - moves @ balance, moves])

    # The sandwich estimate (HC2). A size that is used up has no sampling error.
    leverage = np.einsum("rp,pr->r", centred, moves)
    inflation = (1 - drawn / available) / np.maximum(1 - leverage, 1e-6)
    return Solver(signs, projection, np.column_stack([np.zeros(players), moves**2 * inflation]))
