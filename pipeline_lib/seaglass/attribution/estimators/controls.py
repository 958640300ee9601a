"""Control variates: games with known Shapley values, which cancel most of the sampling error.

What the linear fit leaves of a game is regressed on what it leaves of each control. The solver's
error on the controls is known, so that share of its error on the game is taken away.
All outputs share the controls, so values stay linear in them: a softmax's values total 0.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement, compress

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators.design import Solver

SPARE_PAIRS = 32  # beyond one for each player, before controls are worth fitting
MOST_SINGLES = 48  # players that get terms of their own
TINY = np.finfo(float).tiny


def product_values(p: NDArray, q: NDArray, r: NDArray) -> NDArray:
    """The Shapley values of (p·s)(q·s)(r·s), where s is +1 for a present player and −1 if not."""
    values = np.zeros(np.broadcast_shapes(p.shape, q.shape, r.shape))
    for a, b, c in ((p, q, r), (q, r, p), (r, p, q)):
        sum_a, sum_b, sum_c, sum_bc = (v.sum(axis=-1, keepdims=True) for v in (a, b, c, b * c))
        values += a * (sum_b * sum_c + 2 * sum_bc) - 2 * sum_a * b * c
    return 2 / 3 * values


def subtract_likeness(
    solver: Solver, values: NDArray, residuals: NDArray, gaps: NDArray, known: NDArray
) -> tuple[NDArray, NDArray]:
    """Better values and residuals, from a surrogate's gaps and known values; one factor a game."""
    estimated, left = solver.solve(gaps)
    weighted = left * solver.influence
    size = np.einsum("gor,gor->g", weighted, left) + TINY
    factor = (np.einsum("gor,gor->g", weighted, residuals) / size)[:, None, None]
    return values - factor * (estimated - known), residuals - factor * left


def subtract_cubics(
    solver: Solver, values: NDArray, residuals: NDArray, wide: bool
) -> tuple[NDArray, NDArray]:
    """Use third-order terms, and more of them if `wide`."""
    rows, players = solver.signs.shape
    families = _families(players, rows - players, wide)
    a, b, c = np.concatenate(families).T
    forms = _forms(values, c.max() + 1)
    along = np.tensordot(forms, solver.signs.T, 1)
    estimated, left = solver.solve(2 * along[:, a] * along[:, b] * along[:, c])
    errors = estimated - product_values(forms[:, a], forms[:, b], forms[:, c])

    # Once the terms are orthonormal, each family can be fitted and judged by itself.
    gram = (left * solver.influence) @ left.mT
    gram += 1e-9 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(len(a))
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    starts = np.cumsum([len(family) for family in families])[:-1]
    fitted = np.ones(len(values))  # one for a surrogate's factor
    for family in np.split(whiten, starts, axis=1):
        basis, error = family @ left, family @ errors
        weighted = basis * solver.influence
        factors = residuals @ weighted.mT
        # Shrink by the share that noise alone would give (James and Stein).
        noise = np.einsum("gtr,gtr,gr->g", weighted, weighted, (residuals**2).sum(axis=1))
        trust = np.maximum(1 - noise / ((factors**2).sum(axis=(1, 2)) + TINY), 0)
        factors *= trust[:, None, None]
        values, residuals = values - factors @ error, residuals - factors @ basis
        fitted += trust * basis.shape[1]
    # Each fitted factor hides some of the residuals, and adds some error of its own.
    share = fitted[:, None, None] / (rows - players)
    return values, residuals * np.sqrt((1 + share) / (1 - share))


def _forms(values: NDArray, count: int) -> NDArray:
    """(games, count, players): the coalition's size, the game's linear part, its top players."""
    players = values.shape[2]
    lead = np.linalg.eigh(values @ values.mT)[1][:, None, :, -1] @ values
    lead /= np.linalg.norm(lead, axis=2, keepdims=True) + TINY
    top = np.argsort(-np.abs(lead[:, 0]), axis=1)[:, : count - 2, None] == np.arange(players)
    size = np.full_like(lead, players**-0.5)
    return np.concatenate([size, lead - lead.mean(axis=2, keepdims=True), top], axis=1)


def _families(players: int, spare: int, wide: bool) -> list[NDArray]:
    """Triples of forms, the likeliest families first, as many as the spare pairs can fit well."""
    size, linear, *singles = range(2 + min(players, MOST_SINGLES))
    # A sigmoid at the end of a model bends the game along its linear part.
    families: list[Sequence] = [list(combinations_with_replacement((size, linear), 3))]
    if wide:
        top_four = list(combinations([linear, *singles[:4]], 3))
        top_seven = [t for t in combinations([linear, *singles[:7]], 3) if t not in top_four]
        bent, grown = ([(form, form, single) for single in singles] for form in (linear, size))
        families += [top_four, bent, top_seven, grown]
    fit = np.cumsum([len(family) for family in families]) <= spare / 4
    return [np.array(family) for family in compress(families, fit)]
