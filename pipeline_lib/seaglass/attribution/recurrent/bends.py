"""The inner loops of the surrogate's term that joins two cells.

Where a second cell curves, the output's slope by a unit of the first moves with the coalition, by
signs · bends. That multiplies the unit's quadratic form, and the product is of third order.
"""

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.compiled import compiled
from seaglass.attribution.recurrent.cell import F
from seaglass.attribution.recurrent.cubics import gate_moves


@compiled
def unit_moves(w_in: NDArray, moves: NDArray, linear: NDArray) -> NDArray:
    """(games, players, units): how far each player moves each unit, to first order."""
    games, gates, units = linear.shape
    out = np.zeros((games, moves.shape[1], units), F)
    for g in range(games):
        d = gate_moves(moves[g], w_in, gates)
        for i, a in np.ndindex(len(d), gates):
            for k in range(units):
                out[g, i, k] += linear[g, a, k] * d[i, a, k]
    return out


@compiled
def find_bends(w_in: NDArray, moves: NDArray, quadratic: NDArray, slopes: NDArray) -> NDArray:
    """(games, outputs, players, inputs), from the second cell's moves, forms and slopes."""
    games, gates = quadratic.shape[:2]
    players, back = moves.shape[1], w_in[:-1].T.copy()
    out = np.empty((games, slopes.shape[2], players, back.shape[1]), F)
    for g in range(games):
        d = gate_moves(moves[g], w_in, gates)
        for o in range(slopes.shape[2]):
            turned = _turn(quadratic[g] * (F(2) * slopes[g, :, o]), d)
            np.dot(turned.reshape(players, -1), back, out[g, o])
    return out


@compiled
def _turn(form: NDArray, d: NDArray) -> NDArray:
    """Each unit's matrix (gates, gates), times each player's gate moves."""
    players, gates, units = d.shape
    out = np.zeros_like(d)
    for i, a, b in np.ndindex(players, gates, gates):
        for k in range(units):
            out[i, a, k] += form[a, b, k] * d[i, b, k]
    return out


@compiled
def bend_values(w_in: NDArray, moves: NDArray, quadratic: NDArray, bends: NDArray) -> NDArray:
    """The term's Shapley values (games, outputs, players), by `controls.product_values`."""
    games, outputs, players, units = bends.shape
    gates = quadratic.shape[1]
    out = np.zeros((games, outputs, players), F)
    for g, o in np.ndindex(games, outputs):
        d, m = gate_moves(moves[g], w_in, gates), bends[g, o]
        turned = _turn(quadratic[g], d)
        total, joint = np.zeros((gates, units), F), np.zeros((gates, units), F)
        all_bends, level = np.zeros(units, F), np.zeros(units, F)
        for i in range(players):
            for k in range(units):
                all_bends[k] += m[i, k]
            for a in range(gates):
                for k in range(units):
                    total[a, k] += d[i, a, k]
                    joint[a, k] += d[i, a, k] * m[i, k]
        for i, a in np.ndindex(players, gates):
            for k in range(units):
                level[k] += turned[i, a, k] * (total[a, k] + F(2) * d[i, a, k])
        for i in range(players):
            value = F(0)
            for k in range(units):
                value += m[i, k] * level[k]
            for a in range(gates):
                for k in range(units):
                    others = all_bends[k] * (total[a, k] - d[i, a, k])
                    others += F(2) * (joint[a, k] - m[i, k] * total[a, k])
                    value += F(2) * turned[i, a, k] * others
            out[g, o, i] = F(2 / 3) * value
    return out
