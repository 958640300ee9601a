"""Which coalitions to evaluate, and the linear map from their values to Shapley values.

Coalitions come in complementary pairs, without replacement and evenly over sizes (Leverage SHAP,
Musco and Witter 2025). A design depends only on its size, so many games share one factorisation.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from seaglass.attribution.compiled import compiled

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
    available = np.array([_pairs_of_size(players, size) for size in sizes.tolist()], np.int64)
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


@compiled
def _balance(coalitions: NDArray, tags: NDArray) -> None:
    """Swap members of each early row, to make it as nearly orthogonal as can be to those before.

    A fit to n random rows is as noisy as one to n − players orthogonal rows, which matters while
    n is small. Sizes stay as they are, and pairs stay distinct: each is known by a sum of `tags`.
    """
    rows, players = coalitions.shape
    gram = np.zeros((players, players), np.float32)
    names = np.array([_name(row, tags) for row in coalitions])
    for r in range(min(rows, 16 * players)):
        row = coalitions[r].copy()
        overlap = gram @ row.astype(np.float32)
        for _ in range(players):
            leaves, joins, saved, added = 0, 0, -np.inf, np.inf
            for i in range(players):
                if row[i] and 2 * overlap[i] - gram[i, i] > saved:
                    leaves, saved = i, 2 * overlap[i] - gram[i, i]
            for j in range(players):
                cost = 2 * (overlap[j] - gram[leaves, j]) + gram[j, j]
                if not row[j] and cost < added:
                    joins, added = j, cost
            if added > saved - 1e-4:
                break
            row[leaves], row[joins] = False, True
            for j in range(players):
                overlap[j] += gram[joins, j] - gram[leaves, j]
        name = _name(row, tags)
        holders = np.flatnonzero(names == name)
        holder = holders[0] if len(holders) else r
        if holder >= r:  # a later row that holds this pair takes ours in exchange
            names[holder] = names[r]
            names[r] = name
            for j in range(players):
                coalitions[holder, j] = coalitions[r, j]
                coalitions[r, j] = row[j]
        size = coalitions[r].sum()
        centred = (coalitions[r] - size / players).astype(np.float32)
        for i in range(players):
            weight = np.float32(centred[i] * players / (size * (players - size)))
            for j in range(players):
                gram[i, j] += weight * centred[j]


@compiled
def _name(row: NDArray, tags: NDArray) -> int:
    """The same number for a coalition and its complement."""
    return (tags * (row == row[0])).sum()


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda drawn: drawn.nbytes), lock=LOCK)
def draw(players: int, pairs: int) -> NDArray[np.bool_]:
    """(1 + pairs, players): the full coalition, then one side of each pair."""
    rng = np.random.default_rng(players)
    coalitions = _sample(players, pairs, rng)
    if pairs:
        _balance(coalitions, rng.integers(2**48, size=players))
    return np.vstack([np.ones((1, players), bool), coalitions])


@dataclass(frozen=True)
class Solver:
    """Constrained, kernel-weighted least squares on the gaps v(S) − v(not S) of a design."""

    signs: NDArray  # (rows, players): +1 present, −1 absent
    projection: NDArray  # (rows, players): gaps to values
    spread: NDArray  # (rows, players): squared residuals to variances
    influence: NDArray  # (rows,): squared residuals to the sum of the variances
    noise: float  # that sum, for a typical game, whose residuals grow as size × (players − size)

    def total_variance(self, residuals: NDArray) -> NDArray:
        """(games,), from residuals (games, outputs, rows)."""
        return (residuals**2).sum(axis=1) @ self.influence

    def solve(self, gaps: NDArray) -> tuple[NDArray, NDArray]:
        """Values (..., players) and residuals (..., rows), from gaps (..., rows)."""
        values = gaps.reshape(-1, len(self.signs)) @ self.projection
        fitted = (values @ self.signs.T).reshape(gaps.shape)
        return values.reshape(*gaps.shape[:-1], -1), gaps - fitted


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
    sampled = moves**2 * (1 - drawn / available)
    spread = np.vstack([np.zeros(players), (sampled / np.maximum(1 - leverage, 1e-6)).T])
    noise = sampled.sum(axis=0) @ (sizes * (players - sizes))
    return Solver(signs, projection.T, spread, spread.sum(axis=1), noise)
