"""The inner loops of the surrogate: a cubic form for each unit of a recurrent cell."""

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.compiled import compiled
from seaglass.attribution.recurrent.cell import F, activate, copy_row


@compiled
def gate_moves(moves: NDArray, w_in: NDArray, gates: int) -> NDArray:
    """(players, gates, units), from the players' moves of the layer's input."""
    if 4 * np.count_nonzero(moves) > moves.size:
        return np.dot(moves, w_in[:-1]).reshape(len(moves), gates, -1)
    # A player of the model's own input moves only its few columns.
    d = np.zeros((len(moves), w_in.shape[1]), F)
    for i in range(len(moves)):
        for j in range(moves.shape[1]):
            move = moves[i, j]
            if move != 0:
                for k in range(d.shape[1]):
                    d[i, k] += move * w_in[j, k]
    return d.reshape(len(moves), gates, -1)


@compiled
def fit_terms(
    kind: int,
    w_in: NDArray,
    moves: NDArray,
    centre: NDArray,
    recurrent: NDArray,
    h0: NDArray,
    c0: NDArray,
    points: NDArray,
    fit: NDArray,
    terms: NDArray,
) -> NDArray:
    """The coefficients (games, terms, units) of a polynomial in the moves of each unit's gates."""
    games, gates, units = centre.shape
    found, probes = (
        np.empty((games, len(terms), units), F),
        np.empty((len(points), gates, units), F),
    )
    h, c = np.empty((2 * len(points), units), F), np.empty((2 * len(points), units), F)
    picks = np.array([~(p // 2) if p % 2 else p // 2 for p in range(len(h))])
    for g in range(games):
        total, square = _moments(gate_moves(moves[g], w_in, gates))
        spread = np.ones((gates + 1, units), F)  # over coalitions whose sizes are uniform
        for a, k in np.ndindex(gates, units):
            spread[a, k] = np.sqrt((total[a, k] ** 2 + 2 * square[a, a, k]) / 3) + F(1e-4)
        for p, a in np.ndindex(len(points), gates):
            for k in range(units):
                probes[p, a, k] = points[p, a] * spread[a, k]
        for p in range(len(h)):
            copy_row(h0, g, h, p, units)
            copy_row(c0, g, c, p, units)
        activate(kind, centre[g], probes, picks, recurrent[g : g + 1], h, c)
        np.dot(fit, h, found[g])
        scale = F(1) / spread
        for term in range(len(terms)):
            a, b, e = terms[term]
            for k in range(units):
                found[g, term, k] *= scale[a, k] * scale[b, k] * scale[e, k]
    return found


@compiled
def _moments(d: NDArray) -> tuple[NDArray, NDArray]:
    """The sums over players of the gates' moves, and of their products (upper triangle)."""
    players, gates, units = d.shape
    total, square = np.zeros((gates, units), F), np.zeros((gates, gates, units), F)
    for i, a in np.ndindex(players, gates):
        for k in range(units):
            total[a, k] += d[i, a, k]
        for b in range(a, gates):
            for k in range(units):
                square[a, b, k] += d[i, a, k] * d[i, b, k]
    return total, square


@compiled
def cubic_values(
    w_in: NDArray, moves: NDArray, cubics: NDArray, terms: NDArray, slopes: NDArray
) -> NDArray:
    """The Shapley values (games, players, outputs) of the cubics, by `controls.product_values`."""
    games, players, _ = moves.shape
    units = cubics.shape[2]
    gates = w_in.shape[1] // units
    out = np.empty((games, players, slopes.shape[2]), F)
    for g in range(games):
        d = gate_moves(moves[g], w_in, gates)
        total, square = _moments(d)
        linear, quadratic = np.zeros_like(total), np.zeros_like(square)
        for term in range(len(terms)):
            x, y, z = terms[term]
            for a, b, e in ((x, y, z), (y, x, z), (z, x, y)):
                for k in range(units):
                    weight = F(2 / 3) * cubics[g, term, k]
                    linear[a, k] += weight * (total[b, k] * total[e, k] + F(2) * square[b, e, k])
                    quadratic[b, e, k] -= F(2) * weight * total[a, k]
        values = np.zeros((players, units), F)
        for i, a in np.ndindex(players, gates):
            for k in range(units):
                values[i, k] += linear[a, k] * d[i, a, k]
            for b in range(a, gates):
                for k in range(units):
                    values[i, k] += quadratic[a, b, k] * d[i, a, k] * d[i, b, k]
        np.dot(values, slopes[g], out[g])
    return out


@compiled
def cubic_gaps(
    w_in: NDArray,
    moves: NDArray,
    cubics: NDArray,
    slopes: NDArray,
    quadratic: NDArray,
    bends: NDArray,
    games: NDArray,
    signs: NDArray,
) -> NDArray:
    """The gaps (games, coalitions, outputs) between coalitions and their complements.

    They are those of the cubics and, if `bends` has any outputs, of the term in `bends.py`.
    """
    players, units = moves.shape[1], cubics.shape[2]
    gates = w_in.shape[1] // units
    out = np.empty((len(games), len(signs), slopes.shape[2]), F)
    gaps, flat = np.empty((len(signs), units), F), np.empty((len(signs), gates * units), F)
    for place, g in enumerate(games):
        np.dot(signs, gate_moves(moves[g], w_in, gates).reshape(players, -1), flat)
        d, w = flat.reshape(len(signs), gates, units), cubics[g]
        for i in range(len(signs)):
            # Horner's rule, a gate at a time. Written out, so that each loop vectorises.
            for k in range(units):
                gaps[i, k] = F(2) * w[0, k] * d[i, 0, k] ** 3
            for k in range(units if gates > 1 else 0):
                p, q, r = d[i, 0, k], d[i, 1, k], d[i, 2, k]
                by_q = p * (w[1, k] * p + w[2, k] * q) + w[3, k] * q * q
                by_r = p * (w[4, k] * p + w[5, k] * q) + w[6, k] * q * q
                by_r += r * (w[7, k] * p + w[8, k] * q + w[9, k] * r)
                gaps[i, k] += F(2) * (q * by_q + r * by_r)
            for k in range(units if gates > 3 else 0):
                p, q, r, s = d[i, 0, k], d[i, 1, k], d[i, 2, k], d[i, 3, k]
                by_s = p * (w[10, k] * p + w[11, k] * q) + w[12, k] * q * q
                by_s += r * (w[13, k] * p + w[14, k] * q + w[15, k] * r)
                by_s += s * (w[16, k] * p + w[17, k] * q + w[18, k] * r + w[19, k] * s)
                gaps[i, k] += F(2) * s * by_s
        np.dot(gaps, slopes[g], out[place])
        for o in range(bends.shape[1]):
            np.dot(signs, bends[g, o], gaps)
            _add_bent(quadratic[g], d, gaps, out[place, :, o])
    return out


@compiled
def _add_bent(w: NDArray, d: NDArray, slopes: NDArray, out: NDArray) -> None:
    """Add twice the units' quadratic forms, summed by each coalition's own slopes."""
    rows, gates, units = d.shape
    for i in range(rows):
        total = F(0)
        for k in range(units if gates == 1 else 0):
            total += slopes[i, k] * w[0, 0, k] * d[i, 0, k] ** 2
        for k in range(units if gates > 1 else 0):
            p, q, r = d[i, 0, k], d[i, 1, k], d[i, 2, k]
            squares = w[0, 0, k] * p * p + w[1, 1, k] * q * q + w[2, 2, k] * r * r
            mixed = p * (w[0, 1, k] * q + w[0, 2, k] * r) + w[1, 2, k] * q * r
            total += slopes[i, k] * (squares + F(2) * mixed)
        for k in range(units if gates > 3 else 0):
            mixed = w[0, 3, k] * d[i, 0, k] + w[1, 3, k] * d[i, 1, k] + w[2, 3, k] * d[i, 2, k]
            total += slopes[i, k] * d[i, 3, k] * (w[3, 3, k] * d[i, 3, k] + F(2) * mixed)
        out[i] += F(2) * total
