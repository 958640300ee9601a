"""A cheap approximation of the step game, whose Shapley values are known in closed form.

Paired sampling errs only through odd terms of third order and up, and most of those arise in the
first recurrent cell. Each of its units is a function of at most four gates, which are linear in
the coalition. So a cubic is fitted to each unit, and the units are summed by the output's slopes.
The estimator uses this as a control variate: a poor one costs time, never correctness.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent.cubics import cubic_gaps, cubic_values, fit_cubics
from seaglass.attribution.recurrent.recurrence import Layer

NUDGE = 0.1  # of a unit's h, to measure the output's slope


@dataclass(frozen=True)
class CubicCells:
    """The surrogates of some step games."""

    w_in: NDArray
    moves: NDArray  # (games, players, inputs): half of what each player adds to the layer's input
    cubics: NDArray  # (games, terms, units)
    slopes: NDArray  # (games, units, outputs)
    values: NDArray  # (games, outputs, players)

    def gaps(self, games: NDArray, coalitions: NDArray) -> NDArray:
        """See `Surrogate.gaps`."""
        signs = np.where(coalitions, np.float32(1), np.float32(-1))
        parts = self.moves[games], self.cubics[games], self.slopes[games]
        return cubic_gaps(self.w_in, *parts, signs).swapaxes(1, 2)


class _Reached(BaseException):
    """Ends a call at the first recurrent layer, with what that layer was given. It is no error."""


def _stop(*given: object) -> tuple[NDArray, NDArray]:
    raise _Reached(*given)


def fit(network: Network, alone: NDArray, real: NDArray, state: NDArray) -> CubicCells | None:
    """`alone` is (games, 1 + players, columns): the reference row, then with each player present.

    None if the module has no layer that our own cell runs.
    """
    games, rows, columns = alone.shape
    try:
        network.raw(alone.reshape(-1, 1, columns), network.recurrence(state, rows, _stop))
    except _Reached as reached:
        layer, u, h, c, _ = reached.args
    else:
        return None
    if u.shape[:2] != (1, games * rows):
        return None
    u = u.reshape(games, rows, -1)
    moves = (u[:, 1:] - u[:, :1]) / 2
    gates = layer.w_in.shape[1] // h.shape[1]
    centre, recurrent = (
        (inputs @ w[:-1] + w[-1]).reshape(games, gates, -1)
        for inputs, w in [(u[:, 0] + moves.sum(axis=1), layer.w_in), (h, layer.w_rec)]
    )
    points, solution, terms = _quadrature(gates)
    h, c = np.ascontiguousarray(h), np.ascontiguousarray(c)
    cubics, middle = fit_cubics(
        layer.kind, layer.w_in, moves, centre, recurrent, h, c, points, solution, terms
    )
    slopes = np.empty((*middle.shape, network.outputs), np.float32)
    for block in blocks(games, network.size(1) * h.shape[1]):
        slopes[block] = _slopes(network, real[block], state[block], middle[block])
    values = cubic_values(layer.w_in, moves, cubics, terms, slopes).swapaxes(1, 2)
    return CubicCells(layer.w_in, moves, cubics, slopes, values)


def _slopes(network: Network, real: NDArray, state: NDArray, h: NDArray) -> NDArray:
    """(games, units, outputs): how the outputs follow each unit, through the rest of the module."""
    games, units = h.shape
    nudged = h[:, None] + NUDGE * np.eye(1 + units, units, k=-1, dtype=np.float32)
    nudged = nudged.reshape(1, -1, units)

    def stand_in(layer: Layer, *given: object) -> tuple[NDArray, NDArray]:
        return nudged, nudged[0]

    x = real.repeat(1 + units, axis=0)[:, None]
    y = network(x, network.recurrence(state, 1 + units, stand_in)).reshape(games, 1 + units, -1)
    return (y[:, 1:] - y[:, :1]) / NUDGE


@cache
def _quadrature(gates: int) -> tuple[NDArray, NDArray, NDArray]:
    """Points in the space of gates, the map from odd values there to a cubic, and its terms.

    The points stand for a standard normal, and the first is the centre.
    """
    terms = np.array([(a, b, c) for c in range(gates) for b in range(c + 1) for a in range(b + 1)])
    grid = np.array([p for p in product((0, 1, -1), repeat=gates) if p >= (0,) * gates], float)
    used = np.count_nonzero(grid, axis=1)[:, None]
    sphere = 2 * grid / np.sqrt(np.maximum(used, 1))
    points = np.vstack([sphere[used[:, 0] <= 3], 0.8 * np.eye(gates)])
    solution = np.linalg.pinv(np.hstack([points, points[:, terms].prod(axis=2)]))[gates:]
    return points.astype(np.float32), np.ascontiguousarray(solution, np.float32), terms
