"""Each unit of a cell as a polynomial in the moves of its gates, over the coalitions of a game."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from seaglass.attribution.recurrent.cubics import fit_terms
from seaglass.attribution.recurrent.recurrence import Layer


@dataclass(frozen=True)
class Polynomials:
    """For each game and unit."""

    w_in: NDArray
    moves: NDArray  # (games, players, inputs): half of what each player adds to the input
    mean: NDArray  # (games, units)
    linear: NDArray  # (games, gates, units)
    quadratic: NDArray  # (games, gates, gates, units), symmetric
    cubic: NDArray  # (games, terms, units)
    terms: NDArray  # (terms, 3): the gates that each cubic term multiplies


def fit(layer: Layer, u: NDArray, h: NDArray, c: NDArray, moves: NDArray) -> Polynomials:
    """Around the input u (games, inputs), from the state h and c."""
    gates = layer.w_in.shape[1] // h.shape[1]
    centre, recurrent = (
        (inputs @ w[:-1] + w[-1]).reshape(len(u), gates, -1)
        for inputs, w in [(u, layer.w_in), (h, layer.w_rec)]
    )
    points, solution, terms = _quadrature(gates)
    h, c = np.ascontiguousarray(h), np.ascontiguousarray(c)
    found = fit_terms(
        layer.kind, layer.w_in, moves, centre, recurrent, h, c, points, solution, terms
    )
    ends = np.cumsum([1, gates, gates**2])
    mean, linear, quadratic, cubic = map(np.ascontiguousarray, np.split(found, ends, axis=1))
    quadratic = quadratic.reshape(len(u), gates, gates, -1)
    return Polynomials(layer.w_in, moves, mean[:, 0], linear, quadratic, cubic, terms[ends[-1] :])


@cache
def _quadrature(gates: int) -> tuple[NDArray, NDArray, NDArray]:
    """Points in the space of gates, the map from values there to coefficients, and their terms.

    The points stand for a standard normal, at the radii that gave the least error. The map takes
    each point's value, then its opposite's. A term is three gates, where `gates` itself stands for
    a factor of 1. Each degree is the highest of its own fit, so the constant is the mean, and the
    linear part is the best that there is alone.
    """
    if gates == 1:  # finely enough to place a ReLU's kink
        points = 1.1 * ndtri(np.linspace(0.5, 1, 25)[1::2, None])
    else:
        grid = np.array([p for p in product((0, 1, -1), repeat=gates) if p >= (0,) * gates], float)
        used = np.count_nonzero(grid, axis=1)[:, None]
        sphere = 2 * grid / np.sqrt(np.maximum(used, 1))
        points = np.vstack([sphere[used[:, 0] <= 3], 1.2 * np.eye(gates)])
    both = np.stack([points, -points], axis=1).reshape(-1, gates)
    factors, each = np.column_stack([both, np.ones(len(both))]), range(gates)
    degrees = [
        [(gates, gates, gates)],
        [(a, gates, gates) for a in each],
        [(a, b, gates) for a in each for b in each],
        [(a, b, c) for c in each for b in range(c + 1) for a in range(b + 1)],
    ]
    terms, solution = np.empty((0, 3), int), []
    for degree in degrees:
        terms = np.vstack([terms, degree])
        solution.append(np.linalg.pinv(factors[:, terms].prod(axis=2), 1e-10)[-len(degree) :])
    return points.astype(np.float32), np.vstack(solution).astype(np.float32), terms
