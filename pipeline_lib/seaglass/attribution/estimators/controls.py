"""Control variates: games with known Shapley values, which cancel most of the sampling error.

Derivation. Write g for a game's gaps v(S) − v(not S) on the sampled coalitions, φ(g) for its true
Shapley values and L g for the solver's estimate. Both φ and L are linear, and agree on additive
games. So for any control game c with known φ(c), and any factor β,

    L g − β (L c − φ(c))  =  L (g − β c) + β φ(c)

estimates φ(g), and errs only as L errs on g − β c. That error comes from the residuals of the
additive fit, r = r(g) − β r(c), and its total variance is about Σ w r² over the sampled pairs, with
w the solver's `influence` (the sandwich formula). Weighted least squares gives the best factor:

    β = Σ w r(g) r(c) / Σ w r(c)²

A useless control gets β near 0. Fitting β on the same sample adds a bias of order 1 / pairs, below
the standard error; `subtract_cubics` shrinks its factors and widens the residuals for that.

Which controls? With s = ±1 for present and absent, a gap holds only a game's odd terms in s, and
the first-order ones are fitted exactly. The third order is the first that errs. A term s_i s_j s_k
of three different players has the value 2/3 for each of them, by symmetry and efficiency, and s_i
has the value 2 for i. Expanding (p·s)(q·s)(r·s) with s² = 1 gives `product_values`.

All outputs share the controls, so values stay linear in them: a softmax's values total 0.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement, compress, pairwise

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators.design import Solver

SPARE_PAIRS = 32  # beyond one for each player, before controls are worth fitting
MOST_SINGLES = 24  # players that get terms of their own; more cost time, and remove little error
TINY = np.finfo(float).tiny


def product_values(p: NDArray, q: NDArray, r: NDArray) -> NDArray:
    """The Shapley values of (p·s)(q·s)(r·s), where s is +1 for a present player and −1 if not."""
    values = np.zeros(np.broadcast_shapes(p.shape, q.shape, r.shape))
    for a, b, c in ((p, q, r), (q, r, p), (r, p, q)):
        sum_a, sum_b, sum_c, sum_bc = (v.sum(axis=-1, keepdims=True) for v in (a, b, c, b * c))
        values += a * (sum_b * sum_c + 2 * sum_bc) - 2 * sum_a * b * c
    return 2 / 3 * values


def subtract_surrogate(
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
    scaled = left * np.sqrt(solver.influence)
    gram = scaled @ scaled.mT  # BLAS works out only half of such a product
    gram += 1e-9 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(len(a))
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    ends = np.cumsum([len(family) for family in families])
    fitted = np.ones(len(values))  # one for a surrogate's factor
    for start, end in pairwise([0, *ends]):
        family = whiten[:, start:end, :end]  # the rest of its rows is 0
        basis, error = family @ left[:, :end], family @ errors[:, :end]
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
